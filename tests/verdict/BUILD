load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "verdict_test",
    srcs = ["verdict_test.cc"],
    data = ["//tests/ops:captures"],
    deps = [
        "//golden",
        "//tests/support",
    ],
)
