load("//tools:rules.bzl", "npuref_test")

DEPS = [
    "//layout",
    "//selftest/oracle",
    "//tests/support",
]

npuref_test(
    name = "format_test",
    srcs = ["format_test.cc"],
    deps = DEPS,
)

npuref_test(
    name = "plan_test",
    srcs = ["plan_test.cc"],
    deps = DEPS,
)

npuref_test(
    name = "huge_test",
    srcs = ["huge_test.cc"],
    tags = ["manual"],
    deps = DEPS,
)
