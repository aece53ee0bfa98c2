load("//tools:rules.bzl", "npuref_binary", "npuref_layer")

package(default_visibility = ["//visibility:public"])

npuref_layer(
    name = "capi",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//catalog",
        "//cli:commands",
        "//diagnosis",
        "//golden",
        "//layout",
        "//serialization",
        "//serialization/json",
        "//testing:check_kernel",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
    alwayslink = True,
)

# The number in its soname is NPUREF_ABI_VERSION.
npuref_binary(
    name = "libnpuref.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libnpuref.so.1",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [":capi"],
)
