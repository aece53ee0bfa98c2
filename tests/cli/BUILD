load("//tools:rules.bzl", "npuref_binary", "npuref_test")

# For interruption_test.py.
npuref_binary(
    name = "fault_injector.so",
    testonly = True,
    srcs = ["fault_injector.cc"],
    linkopts = ["-ldl"],
    linkshared = True,
)

npuref_test(
    name = "cli_test",
    srcs = ["cli_test.cc"],
    data = [
        "//:manual",
        "//cli:npuref",
        "//examples:buggy_kernel",
        "//examples:cases",
        "//tools:draw_formats",
        "//tools:write_schema",
        "//tools:write_tables",
    ],
    deps = [
        "//serialization",
        "//tests/support",
    ],
)
