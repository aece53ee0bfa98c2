load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//testing:rules.bzl", "npu_golden", "npu_golden_test")

filegroup(
    name = "cases",
    srcs = glob([
        "*.csv",
        "*.json",
    ]) + ["//examples/embedded:plan.h"],
    visibility = ["//tests:__subpackages__"],
)

cc_test(
    name = "pack_and_multiply",
    size = "small",
    srcs = ["pack_and_multiply.cc"],
    deps = ["//:npuref"],
)

cc_test(
    name = "cpp_api_test",
    size = "small",
    srcs = ["cpp_api_test.cc"],
    deps = [
        "//:npuref",
        "//testing:check_kernel",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "buggy_kernel",
    srcs = ["buggy_kernel.cc"],
    copts = ["-O2"],
    visibility = ["//tests:__subpackages__"],
)

npu_golden(
    name = "tiled_kernel_golden",
    case = "tiled_kernel.json",
)

npu_golden_test(
    name = "tiled_kernel_test",
    size = "small",
    srcs = ["tiled_kernel_test.cc"],
    golden = ":tiled_kernel_golden",
)
