load("//tools:rules.bzl", "npuref_layer", "npuref_library")

package(default_visibility = ["//visibility:public"])

exports_files(["rules.bzl"])

npuref_layer(
    name = "check_kernel",
    srcs = glob(
        ["*.cc"],
        exclude = ["matchers.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["matchers.h"],
    ),
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//diagnosis",
        "//golden",
        "//golden/calibration",
        "//golden/cases",
        "//golden/values",
        "//layout",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//verdict",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)

npuref_library(
    name = "matchers",
    testonly = True,
    srcs = ["matchers.cc"],
    hdrs = ["matchers.h"],
    deps = [
        "//base",
        "//diagnosis",
        "//golden",
        "@googletest//:gtest",
    ],
)
