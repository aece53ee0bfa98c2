load("//tools:rules.bzl", "npuref_library")

npuref_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//layout",
        "//selftest/oracle",
        "@googletest//:gtest",
    ],
)
