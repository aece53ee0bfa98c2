load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden/cases"])

npuref_layer(
    name = "cases",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//catalog/graph",
        "//golden/values",
        "//kernels",
        "//layout",
        "//ops",
        "//ops/gemm",
        "//param",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//verdict",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
