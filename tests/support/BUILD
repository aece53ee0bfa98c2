load("//tools:rules.bzl", "npuref_library")

npuref_library(
    name = "support",
    testonly = True,
    srcs = ["support.cc"],
    hdrs = ["support.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//layout",
        "@googletest//:gtest",
    ],
)
