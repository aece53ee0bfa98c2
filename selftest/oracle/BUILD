load("//tools:rules.bzl", "npuref_library")

npuref_library(
    name = "oracle",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # On aarch64, clang stops _BitInt at 128 bits unless it is told otherwise.
    copts = [
        "-Xclang",
        "-fexperimental-max-bitint-width=1024",
    ],
    visibility = ["//:above_selftest/oracle"],
    deps = [
        "//base:core",
        "//layout",
    ],
)
