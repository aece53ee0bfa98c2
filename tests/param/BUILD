load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "param_test",
    srcs = ["param_test.cc"],
    deps = [
        "//param",
        "//serialization",
        "//tests/support",
    ],
)
