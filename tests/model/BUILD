load("//tools:rules.bzl", "npuref_test")

npuref_test(
    name = "pack_test",
    srcs = ["pack_test.cc"],
    data = glob(["frozen_v1/**"]),
    deps = [
        "//model",
        "//tests/support",
    ],
)

npuref_test(
    name = "recipe_test",
    srcs = ["recipe_test.cc"],
    data = glob(["frozen_recipe_v1/**"]),
    deps = [
        "//model",
        "//selftest/oracle",
        "//tests/support",
    ],
)
