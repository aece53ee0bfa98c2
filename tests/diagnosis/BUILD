load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "diagnosis_test",
    srcs = [
        "diagnosis_test.cc",
        "injection_test.cc",
        "trial.h",
    ],
    deps = [
        "//golden",
        "//tests/support",
    ],
)
