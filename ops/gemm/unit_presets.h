// The matrix units of real devices, each with the evidence for it. To add one,
// see docs/captures.md.

#ifndef NPUREF_OPS_GEMM_UNIT_PRESETS_H_
#define NPUREF_OPS_GEMM_UNIT_PRESETS_H_

#include <span>
#include <string_view>
#include <vector>

namespace npuref {

// What one preset is for some types of input. It refuses a type without a row.
struct UnitPreset {
  // Separated by spaces, like `inputs`.
  std::string_view names;
  std::string_view inputs;
  // As ParseUnit takes them.
  std::string_view parameters;
  // Those of `inputs` that were also captured with a float16 sum.
  std::string_view inputs_of_float16_sum;
  // Where the values come from that it reproduces.
  std::string_view evidence;
};

std::span<const UnitPreset> UnitPresets();

// Each name once, in the order of the table.
std::vector<std::string_view> UnitPresetNames();

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_UNIT_PRESETS_H_
