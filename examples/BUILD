load("@rules_cc//cc:defs.bzl", "cc_test")

filegroup(
    name = "cases",
    srcs = glob(["*.json"]),
    visibility = ["//tests:__subpackages__"],
)

cc_test(
    name = "pack_and_multiply",
    size = "small",
    srcs = ["pack_and_multiply.cc"],
    deps = ["//:npuref"],
)
