load("//tools:rules.bzl", "npuref_library")

# The layers, lowest first. Each is visible to those after it alone, and to the
# code that tests and measures it.
LAYERS = [
    "base",
    "kernels",
    "layout",
    "param",
    "serialization/io",
    "serialization/json",
    "serialization",
    "serialization/strategy",
    "ops/gemm",
    "ops",
    "catalog",
    "catalog/graph",
    "model",
    "verdict/residual",
    "verdict",
    "diagnosis/inference",
    "diagnosis",
    "golden/values",
    "golden/cases",
    "golden/dumps",
    "golden",
    "golden/calibration",
    "testing",
    "embedded",
    "selftest/oracle",
    "selftest",
    "cli",
    "capi",
]

[
    package_group(
        name = "above_" + layer,
        packages = ["//" + above for above in LAYERS[index + 1:]] + [
            "//",
            "//benchmarks/...",
            "//tests/...",
            "//tools/...",
        ],
    )
    for index, layer in enumerate(LAYERS)
]

npuref_library(
    name = "npuref",
    hdrs = ["npuref.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//catalog",
        "//diagnosis",
        "//golden",
        "//layout",
        "//model",
        "//ops",
        "//serialization",
        "//verdict",
    ],
)

# Runs plans and GEMM blocks with no heap, exceptions, threads or Abseil.
alias(
    name = "core",
    actual = "//kernels",
    visibility = ["//visibility:public"],
)

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/**"]),
    visibility = ["//tests:__subpackages__"],
)
