load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_diagnosis/inference"])

npuref_layer(
    name = "inference",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//ops",
        "//ops/gemm",
        "//serialization/json",
        "//verdict",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
