load("//tools:rules.bzl", "npuref_core_library", "npuref_library")

package(default_visibility = ["//:above_embedded"])

npuref_core_library(
    name = "frozen_plan",
    srcs = ["frozen_plan.cc"],
    hdrs = [
        "frozen_plan.h",
        "plan_words.h",
    ],
    linkstatic = True,
    deps = [
        "//base:core",
        "//kernels:headers",
    ],
)

PARTS = [
    ":frozen_plan",
    "//kernels:static_dispatch",
    "//serialization:npr_reader",
]

# It has its own copy of the kernels, so a program links this or //:npuref.
npuref_core_library(
    name = "embedded",
    visibility = ["//visibility:public"],
    deps = PARTS,
)

genrule(
    name = "archive",
    srcs = PARTS,
    outs = ["libnpuref_embedded.a"],
    cmd = "(echo create $@; printf 'addlib %s\\n' $(SRCS) | grep '\\.a$$'; echo save) | $(AR) -DM",
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    visibility = ["//visibility:public"],
)

npuref_library(
    name = "freeze",
    srcs = ["freeze.cc"],
    hdrs = [
        "freeze.h",
        "plan_words.h",
    ],
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
