load("//tools:rules.bzl", "npuref_core_library", "npuref_layer")

package(default_visibility = ["//:above_serialization"])

npuref_core_library(
    name = "npr_reader",
    srcs = ["npr_reader.cc"],
    hdrs = [
        "npr_reader.h",
        "wire.h",
    ],
    deps = [
        "//base:core",
        "@xxhash",
    ],
)

npuref_layer(
    name = "serialization",
    srcs = glob(
        ["*.cc"],
        exclude = ["npr_reader.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "npr_reader.h",
            "wire.h",
        ],
    ),
    deps = [
        ":npr_reader",
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//param",
        "//serialization/io",
        "//serialization/json",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
        "@xxhash",
        "@zlib",
    ],
)
