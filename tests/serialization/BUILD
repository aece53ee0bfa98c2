load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "files_test",
    srcs = ["files_test.cc"],
    deps = [
        "//serialization",
        "//serialization/strategy",
        "//tests/support",
    ],
)

npuref_test(
    name = "json_test",
    srcs = ["json_test.cc"],
    deps = [
        "//serialization",
        "//serialization/strategy",
        "//tests/support",
    ],
)

npuref_test(
    name = "containers_test",
    srcs = ["containers_test.cc"],
    deps = [
        "//serialization",
        "//serialization/strategy",
        "//tests/support",
    ],
)
