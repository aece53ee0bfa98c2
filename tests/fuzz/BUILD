load("//tools:rules.bzl", "npuref_binary", "npuref_library", "npuref_test")

npuref_library(
    name = "targets",
    testonly = True,
    srcs = [
        "seeds.cc",
        "targets.cc",
    ],
    hdrs = ["targets.h"],
    deps = [
        "//golden",
        "//golden/calibration",
        "//model",
    ],
)

npuref_test(
    name = "mutation_test",
    srcs = ["mutation_test.cc"],
    deps = [
        ":targets",
        "//tests/support",
    ],
)

# tools/fuzz builds and runs it.
npuref_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)
