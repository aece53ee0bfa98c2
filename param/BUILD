load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_param"])

npuref_layer(
    name = "param",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//layout",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
