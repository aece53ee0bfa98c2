load("//tools:rules.bzl", "npuref_library")

package(default_visibility = ["//:above_selftest"])

npuref_library(
    name = "selftest",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//selftest/oracle",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@xxhash",
    ],
)
