load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_serialization/strategy"])

npuref_layer(
    name = "strategy",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//param",
        "//serialization",
        "//serialization:npr_reader",
        "//serialization/io",
        "//serialization/json",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
