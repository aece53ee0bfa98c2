load("//tools:rules.bzl", "npuref_binary", "npuref_library")

npuref_library(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//diagnosis",
        "//golden",
        "//layout",
        "//model",
        "//ops",
        "//param",
        "//serialization",
        "//verdict",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@nlohmann_json//:json",
    ],
)

npuref_binary(
    name = "npuref",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":commands",
        "//base",
        "//layout",
        "@abseil-cpp//absl/strings",
        "@cli11",
    ],
)
