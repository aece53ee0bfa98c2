load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "c_api_test",
    srcs = ["c_api_test.cc"],
    deps = [
        "//capi",
        "//tests/support",
    ],
)
