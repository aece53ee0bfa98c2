load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "pack_and_multiply",
    size = "small",
    srcs = ["pack_and_multiply.c"],
    copts = [
        "-std=c99",
        "-pedantic-errors",
    ],
    deps = ["//capi"],
)
