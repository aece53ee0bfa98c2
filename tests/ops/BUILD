load("//tools:rules.bzl", "npuref_test")

DEPS = [
    "//ops",
    "//selftest/oracle",
    "//tests/support",
]

filegroup(
    name = "captures",
    srcs = glob(["captures/**/*.safetensors"]),
    visibility = [
        "//benchmarks:__pkg__",
        "//tests:__subpackages__",
    ],
)

npuref_test(
    name = "units_test",
    srcs = ["units_test.cc"],
    data = [":captures"],
    deps = DEPS + ["//serialization"],
)

npuref_test(
    name = "quantisers_test",
    srcs = ["quantisers_test.cc"],
    deps = DEPS + ["//catalog"],
)

npuref_test(
    name = "memory_test",
    srcs = ["memory_test.cc"],
    tags = ["no_sanitizer"],
    deps = DEPS,
)

[
    npuref_test(
        name = name,
        srcs = [name + ".cc"],
        deps = DEPS,
    )
    for name in [
        "conv2d_test",
        "matmul_test",
        "quantized_test",
        "sharding_test",
    ]
]
