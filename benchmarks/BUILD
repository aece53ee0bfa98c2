load("//tools:rules.bzl", "npuref_binary", "npuref_library")

npuref_library(
    name = "ratio",
    srcs = ["ratio.cc"],
    hdrs = ["ratio.h"],
    deps = [
        "//layout",
        "@abseil-cpp//absl/strings",
        "@google_benchmark//:benchmark",
    ],
)

npuref_binary(
    name = "matmul",
    srcs = ["matmul.cc"],
    linkopts = ["-ldl"],
    deps = [
        ":ratio",
        "//base",
        "//catalog",
        "//ops",
        "//ops/gemm",
        "@abseil-cpp//absl/strings",
    ],
)

npuref_binary(
    name = "comparing",
    srcs = ["comparing.cc"],
    deps = [
        ":ratio",
        "//golden",
        "@abseil-cpp//absl/strings",
    ],
)

npuref_library(
    name = "verdict_trials",
    srcs = ["verdict_trials.cc"],
    hdrs = ["verdict_trials.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//golden",
        "//verdict",
        "@abseil-cpp//absl/strings",
    ],
)

npuref_binary(
    name = "verdicts",
    srcs = ["verdicts.cc"],
    data = ["//tests/ops:captures"],
    deps = [":verdict_trials"],
)

npuref_binary(
    name = "random_fill",
    srcs = ["random_fill.cc"],
    deps = [
        "//golden",
        "//layout",
    ],
)
