load("//tools:rules.bzl", "npuref_core_library", "npuref_layer")

package(default_visibility = ["//:above_base"])

npuref_core_library(
    name = "core",
    hdrs = [
        "data_type.h",
        "fixed_vector.h",
        "float_mode.h",
        "shape.h",
        "tensor_view.h",
        "version.h",
    ],
)

npuref_layer(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = [
        "buffer.h",
        "job.h",
        "out_of_memory.h",
        "progress.h",
        "share.h",
        "status.h",
        "table.h",
        "text.h",
        "thread_pool.h",
    ],
    deps = [
        ":core",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
