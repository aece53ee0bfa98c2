load("//tools:rules.bzl", "npuref_library")

npuref_library(
    name = "oracle",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:core",
        "//layout",
    ],
)
