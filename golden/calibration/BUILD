load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden/calibration"])

npuref_layer(
    name = "calibration",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//golden",
        "//golden/values",
        "//kernels",
        "//layout",
        "//ops/gemm",
        "@abseil-cpp//absl/status:statusor",
        "@nlohmann_json//:json",
    ],
)
