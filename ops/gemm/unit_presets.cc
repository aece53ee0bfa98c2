#include "npuref/ops/gemm/unit_presets.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace npuref {
namespace {

constexpr std::string_view kHalves = "float16 bfloat16";
constexpr std::string_view kFloat8s = "float8_e4m3fn float8_e5m2";

// "Published" are the 5,000 values for each device and type of Khattak and
// Mikaitis, "Accurate Models of NVIDIA Tensor Cores", doi 10.1145/3830409.
// "Ours" are in tests/ops/captures.
constexpr UnitPreset kUnitPresets[] = {
    {.names = "a100",
     .inputs = kHalves,
     .parameters = "block=8,align=24",
     .inputs_of_float16_sum = "float16",
     .evidence = "published: A100, A2"},
    {.names = "a100",
     .inputs = "float32",
     .parameters = "block=4,align=24",
     .evidence = "published: A100, A2"},
    {.names = "l40s",
     .inputs = kHalves,
     .parameters = "block=8,align=24",
     .inputs_of_float16_sum = "float16",
     .evidence = "published: L40S, RTX 1000 Ada"},
    {.names = "l40s",
     .inputs = "float32",
     .parameters = "block=4,align=24",
     .evidence = "published: L40S, RTX 1000 Ada"},
    {.names = "l40s",
     .inputs = kFloat8s,
     .parameters = "block=16,align=13,result=13",
     .inputs_of_float16_sum = kFloat8s,
     .evidence = "published: L40S, RTX 1000 Ada"},
    {.names = "h100 h100-mma",
     .inputs = kHalves,
     .parameters = "block=16,align=25",
     .inputs_of_float16_sum = "float16",
     .evidence = "published: H100, H200; ours: H100"},
    {.names = "h100 h100-mma",
     .inputs = "float32",
     .parameters = "block=8,align=25",
     .evidence = "published: H100, H200; ours: H100"},
    {.names = "h100",
     .inputs = kFloat8s,
     .parameters = "block=32,align=13,result=13",
     .evidence = "published: H100, H200 by wgmma, without a bias"},
    {.names = "b200 b200-mma",
     .inputs = kHalves,
     .parameters = "block=16,align=25",
     .inputs_of_float16_sum = "float16",
     .evidence = "published: B200"},
    {.names = "b200 b200-mma",
     .inputs = "float32",
     .parameters = "block=8,align=25",
     .evidence = "published: B200, with K = 4; the block is from models"},
    {.names = "h100-mma b200-mma",
     .inputs = kFloat8s,
     .parameters = "block=16,align=25,order=interleaved,span=32",
     .inputs_of_float16_sum = kFloat8s,
     .evidence =
         "published: H100, H200, B200 by mma.sync; float32 sums on B200 only"},
    {.names = "avx512-bf16",
     .inputs = "bfloat16",
     .parameters = "fp32,order=swapped,flush=yes",
     .evidence = "ours: vdpbf16ps on AMD Zen 5"}};

}  // namespace

std::span<const UnitPreset> UnitPresets() { return kUnitPresets; }

std::vector<std::string_view> UnitPresetNames() {
  std::vector<std::string_view> names;
  for (const UnitPreset& preset : kUnitPresets) {
    for (const std::string_view name : absl::StrSplit(preset.names, ' ')) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

}  // namespace npuref
