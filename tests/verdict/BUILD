load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "verdict_test",
    srcs = ["verdict_test.cc"],
    data = ["//tests/ops:captures"],
    deps = [
        "//golden",
        "//tests/support",
    ],
)

npuref_test(
    name = "vendor_test",
    srcs = [
        "identify_test.cc",
        "vendor_rules_test.cc",
    ],
    deps = [
        "//golden",
        "//tests/support",
    ],
)

npuref_test(
    name = "residual_test",
    srcs = [
        "residual_test.cc",
        "true_sums_test.cc",
    ],
    data = ["//tests/ops:captures"],
    deps = [
        "//benchmarks:verdict_trials",
        "//golden",
        "//tests/support",
    ],
)

npuref_test(
    name = "matchers_test",
    srcs = ["matchers_test.cc"],
    deps = [
        "//testing:matchers",
        "//tests/support",
    ],
)
