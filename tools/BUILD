load(":rules.bzl", "npuref_binary")

npuref_binary(
    name = "draw_formats",
    srcs = ["draw_formats.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//layout",
        "//serialization",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

# buildifier: disable=native-sh-binary
sh_binary(
    name = "compile_commands",
    srcs = ["compile_commands.sh"],
)

platform(
    name = "aarch64",
    constraint_values = [
        "@platforms//cpu:aarch64",
        "@platforms//os:linux",
    ],
)

npuref_binary(
    name = "write_schema",
    srcs = ["write_schema.cc"],
    data = ["common_case_keys.json"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//catalog"],
)

npuref_binary(
    name = "write_tables",
    srcs = ["write_tables.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//catalog",
        "//layout",
        "//ops/gemm",
        "//serialization/io",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

# npu_golden compiles an npuref of its own, for the host. This flag names one to run instead.
label_flag(
    name = "golden_tool",
    build_setting_default = ":no_tool",
    visibility = ["//visibility:public"],
)

filegroup(name = "no_tool")
