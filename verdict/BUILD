load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_verdict"])

npuref_layer(
    name = "verdict",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//ops",
        "//ops/gemm",
        "//serialization",
        "//serialization/io",
        "//verdict/residual",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)
