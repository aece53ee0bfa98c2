load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_diagnosis"])

npuref_layer(
    name = "diagnosis",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//diagnosis/inference",
        "//kernels",
        "//layout",
        "//ops",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//verdict",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@nlohmann_json//:json",
    ],
)
