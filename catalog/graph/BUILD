load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_catalog/graph"])

npuref_layer(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//layout",
        "//ops",
        "//param",
        "//serialization",
        "//serialization/json",
        "@abseil-cpp//absl/status:statusor",
        "@nlohmann_json//:json",
    ],
)
