load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_verdict/residual"])

npuref_layer(
    name = "residual",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # A square root that may set errno cannot be vectorised.
    copts = ["-fno-math-errno"],
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//ops/gemm",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@highway//:hwy",
    ],
)
