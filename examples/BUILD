load("@rules_cc//cc:defs.bzl", "cc_test")

filegroup(
    name = "cases",
    srcs = glob(["*.json"]) + ["//examples/embedded:plan.h"],
    visibility = ["//tests:__subpackages__"],
)

cc_test(
    name = "pack_and_multiply",
    size = "small",
    srcs = ["pack_and_multiply.cc"],
    deps = ["//:npuref"],
)
