load("//tools:rules.bzl", "npuref_layer")

package(default_visibility = ["//:above_model"])

# Each file of recipes/ becomes an entry of RecipePresets().
genrule(
    name = "preset_table",
    srcs = glob(["recipes/*.json"]),
    outs = ["preset_table.cc"],
    cmd = """{
      echo '#include "npuref/model/recipe_files.h"'
      echo 'std::span<const npuref::RecipePreset> npuref::RecipePresets() {'
      echo '  static constexpr RecipePreset kPresets[] = {'
      for file in $(SRCS); do
        printf '{"%s", R"json(' "$$(basename "$$file" .json)"
        cat "$$file"
        echo ')json"},'
      done
      echo '  };'
      echo '  return kPresets;'
      echo '}'
    } >$@""",
)

npuref_layer(
    name = "model",
    srcs = glob(["*.cc"]) + [":preset_table.cc"],
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//base:core",
        "//kernels",
        "//layout",
        "//param",
        "//serialization",
        "//serialization/io",
        "//serialization/json",
        "//serialization/strategy",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@nlohmann_json//:json",
    ],
)
