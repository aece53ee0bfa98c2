load("//tools:rules.bzl", "npuref_test")

DEPS = [
    "//kernels",
    "//selftest/oracle",
    "//tests/support",
]

npuref_test(
    name = "cast_test",
    srcs = ["cast_test.cc"],
    shard_count = 2,
    deps = DEPS,
)

npuref_test(
    name = "every_float32_test",
    size = "enormous",
    srcs = ["every_float32_test.cc"],
    tags = ["manual"],
    deps = DEPS,
)

npuref_test(
    name = "pack_test",
    srcs = ["pack_test.cc"],
    deps = DEPS,
)

npuref_test(
    name = "random_test",
    srcs = ["random_test.cc"],
    deps = DEPS,
)

npuref_test(
    name = "tile_test",
    srcs = ["tile_test.cc"],
    deps = DEPS,
)

genrule(
    name = "core_symbols",
    srcs = ["//kernels"],
    outs = ["core_symbols.txt"],
    cmd = "$(NM) --portability $$(echo $(SRCS) | tr ' ' '\\n' | grep '\\.a$$') > $@",
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)

npuref_test(
    name = "core_symbols_test",
    srcs = ["core_symbols_test.cc"],
    data = [":core_symbols"],
    tags = ["no_sanitizer"],
)
