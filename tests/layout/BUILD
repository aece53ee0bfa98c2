load("//tools:rules.bzl", "npuref_test")

[
    npuref_test(
        name = name,
        size = "medium",
        srcs = [name + ".cc"],
        deps = [
            "//layout",
            "//tests/oracle",
            "//tests/support",
        ],
    )
    for name in ["plan_test"]
]
