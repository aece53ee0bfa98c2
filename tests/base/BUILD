load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "base_test",
    srcs = ["base_test.cc"],
    deps = [
        "//base",
        "//tests/support",
    ],
)
