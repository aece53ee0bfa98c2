load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "check_kernel_test",
    srcs = ["check_kernel_test.cc"],
    deps = ["//testing:check_kernel"],
)
