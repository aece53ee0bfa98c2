load("//tools:rules.bzl", "npuref_binary", "npuref_layer")

npuref_layer(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//:above_cli"],
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//catalog/graph",
        "//diagnosis",
        "//embedded:freeze",
        "//golden",
        "//golden/calibration",
        "//kernels",
        "//layout",
        "//model",
        "//ops",
        "//ops/gemm",
        "//param",
        "//selftest",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//serialization/strategy",
        "//testing:check_kernel",
        "//verdict",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@cli11",
        "@nlohmann_json//:json",
    ],
)

npuref_binary(
    name = "npuref",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":commands",
        "@abseil-cpp//absl/strings",
    ],
)
