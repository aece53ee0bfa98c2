load("//tools:rules.bzl", "npuref_binary", "npuref_test")

npuref_test(
    name = "selftest_test",
    srcs = ["selftest_test.cc"],
    deps = [
        "//selftest",
        "//tests/support",
    ],
)

npuref_binary(
    name = "selftest",
    srcs = ["main.cc"],
    deps = [
        "//layout",
        "//selftest",
    ],
)
