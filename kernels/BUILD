load("//tools:rules.bzl", "npuref_core_library")

package(default_visibility = ["//:above_kernels"])

# Highway compiles a kernel once for each target, by including its file again.
SIMD_SOURCES = [
    "cast.cc",
    "copy.cc",
    "gemm_block_fused.cc",
    "gemm_exact.cc",
    "gemm_fp32.cc",
    "gemm_int32.cc",
    "interleave.cc",
    "nibbles.cc",
    "random.cc",
    "transpose.cc",
]

npuref_core_library(
    name = "kernels",
    srcs = SIMD_SOURCES + [
        "dot.cc",
        "step.cc",
        "targets.cc",
    ],
    hdrs = glob(["*.h"]),
    linkstatic = True,
    textual_hdrs = SIMD_SOURCES,
    deps = [
        "//base:core",
        "@highway//:hwy",
    ],
)
