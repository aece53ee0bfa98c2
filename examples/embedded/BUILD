load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "repack",
    srcs = [
        "plan.h",
        "repack.cc",
    ],
    copts = [
        "-fno-exceptions",
        "-fno-rtti",
    ],
    deps = ["//embedded"],
)

exports_files(["plan.h"])
