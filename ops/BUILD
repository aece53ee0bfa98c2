load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_ops"])

npuref_layer(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//ops/gemm",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
