load("//tools:rules.bzl", "npuref_core_library")

package(default_visibility = ["//:above_kernels"])

# Highway compiles a kernel once for each target, by including its file again.
SIMD_SOURCES = [
    "cast.cc",
    "copy.cc",
    "gemm_block_fused.cc",
    "gemm_exact.cc",
    "gemm_fp32.cc",
    "gemm_fp32_variants.cc",
    "gemm_int32.cc",
    "interleave.cc",
    "nibbles.cc",
    "random.cc",
    "transpose.cc",
    "transpose_narrow.cc",
]

# The embedded library does without these.
HOST_SIMD_SOURCES = [
    "depthwise.cc",
    "gemm_float64.cc",
    "gemm_whole_numbers.cc",
    "pack.cc",
    "quantize.cc",
]

SOURCES = SIMD_SOURCES + [
    "dot.cc",
    "step.cc",
]

npuref_core_library(
    name = "kernels",
    srcs = SOURCES + HOST_SIMD_SOURCES + ["targets.cc"],
    hdrs = glob(["*.h"]),
    linkstatic = True,
    textual_hdrs = SIMD_SOURCES + HOST_SIMD_SOURCES,
    deps = [
        "//base:core",
        "@highway//:hwy",
    ],
)

# For code that leaves the choice between these two libraries to its users.
npuref_core_library(
    name = "headers",
    hdrs = glob(["*.h"]),
    deps = ["//base:core"],
)

# The kernels for the compiler's baseline target alone, with no choice at run time.
npuref_core_library(
    name = "static_dispatch",
    srcs = SOURCES,
    linkstatic = True,
    local_defines = ["HWY_COMPILE_ONLY_STATIC"],
    deps = [
        ":headers",
        "@highway//:hwy",
    ],
)
