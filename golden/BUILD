load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden"])

npuref_layer(
    name = "golden",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//catalog/graph",
        "//diagnosis",
        "//golden/cases",
        "//golden/dumps",
        "//golden/values",
        "//layout",
        "//ops",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//verdict",
        "//verdict/residual",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
