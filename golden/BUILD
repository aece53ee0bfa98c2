load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden"])

npuref_layer(
    name = "golden",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//diagnosis",
        "//kernels",
        "//layout",
        "//ops",
        "//ops/gemm",
        "//param",
        "//serialization",
        "//verdict",
        "//verdict/residual",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@nlohmann_json//:json",
    ],
)
