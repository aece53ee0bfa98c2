load("//tools:rules.bzl", "npuref_test")

DEPS = [
    "//kernels",
    "//tests/oracle",
    "//tests/support",
]

npuref_test(
    name = "cast_test",
    size = "medium",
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
