load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_serialization/io"])

npuref_layer(
    name = "io",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@xxhash",
        "@zlib",
    ],
)
