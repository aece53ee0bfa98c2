load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_catalog"])

npuref_layer(
    name = "catalog",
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
        "//serialization/json",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
