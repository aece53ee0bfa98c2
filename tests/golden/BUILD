load("//tools:rules.bzl", "npuref_library", "npuref_test")

npuref_library(
    name = "golden_folder",
    testonly = True,
    hdrs = ["golden_folder.h"],
    deps = [
        "//golden",
        "//tests/support",
    ],
)

npuref_test(
    name = "golden_test",
    srcs = ["golden_test.cc"],
    data = glob(["frozen_v1/**"]),
    deps = [":golden_folder"],
)

npuref_test(
    name = "calibrate_test",
    srcs = [
        "calibrate_test.cc",
        "silicon_test.cc",
    ],
    data = ["//tests/ops:captures"],
    shard_count = 2,
    deps = [
        "//golden/calibration",
        "//tests/support",
    ],
)

npuref_test(
    name = "distributed_test",
    srcs = [
        "catalog_test.cc",
        "distributed_test.cc",
    ],
    deps = [":golden_folder"],
)

npuref_test(
    name = "suite_test",
    srcs = [
        "dump_test.cc",
        "suite_test.cc",
    ],
    data = glob(["frozen_suite_v1/**"]),
    deps = [":golden_folder"],
)

npuref_test(
    name = "sums_test",
    srcs = [
        "derivation_test.cc",
        "exact_sums_test.cc",
    ],
    deps = [":golden_folder"],
)
