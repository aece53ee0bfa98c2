load("//tools:rules.bzl", "npuref_library")

package(default_visibility = ["//visibility:public"])

exports_files(["rules.bzl"])

npuref_library(
    name = "matchers",
    testonly = True,
    srcs = ["matchers.cc"],
    hdrs = ["matchers.h"],
    deps = [
        "//base",
        "//diagnosis",
        "//golden",
        "@googletest//:gtest",
    ],
)
