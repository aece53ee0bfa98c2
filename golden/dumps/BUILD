load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_golden/dumps"])

npuref_layer(
    name = "dumps",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//serialization",
        "//serialization/io",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
