load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_selftest"])

npuref_layer(
    name = "selftest",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//ops",
        "//selftest/oracle",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@xxhash",
    ],
)
