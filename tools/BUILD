# Build rules and maintenance tools.
