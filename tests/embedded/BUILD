load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "frozen_plan_test",
    srcs = ["frozen_plan_test.cc"],
    deps = [
        "//embedded:freeze",
        "//embedded:frozen_plan",
        "//tests/support",
    ],
)

npuref_test(
    name = "gemm_test",
    srcs = ["gemm_test.cc"],
    deps = ["//embedded"],
)
