load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "cli_test",
    srcs = ["cli_test.cc"],
    data = [
        "//:manual",
        "//cli:npuref",
        "//examples:cases",
        "//tools:draw_formats",
        "//tools:write_schema",
    ],
    deps = [
        "//serialization",
        "//tests/support",
    ],
)
