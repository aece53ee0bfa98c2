load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden/values"])

npuref_layer(
    name = "values",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//serialization/io",
        "//verdict",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
