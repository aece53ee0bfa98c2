#include "npuref/ops/gemm/whole_numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "npuref/kernels/gemm_whole_numbers.h"

namespace npuref {

bool AreWholeNumbers(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) {
    return value == 0 ? !std::signbit(value) : value == std::trunc(value);
  });
}

void IntegersToFloats(std::byte* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i, values += sizeof(float)) {
    int32_t whole = 0;
    std::memcpy(&whole, values, sizeof(whole));
    const auto value = static_cast<float>(whole);
    std::memcpy(values, &value, sizeof(value));
  }
}

WholeNumberBudget::WholeNumberBudget(const Unit& unit, int64_t depth,
                                     std::span<const float> start) {
  // Below 2^(bits + 1), the last bit that the unit keeps is worth at most 1.
  const int bits = unit.kind == Unit::kBlockFused
                       ? std::min({unit.align, unit.result, 23})
                       : 23;
  float largest_start = 0;
  for (const float value : start)
    largest_start = std::max(largest_start, std::fabs(value));
  largest_product_ = (std::ldexp(1.0, bits + 1) - 1 - largest_start) /
                     static_cast<double>(depth);
}

bool WholeNumberBudget::Admits(const GemmBlock& block) const {
  const std::optional<int32_t> product = LargestProduct(block);
  return product && *product <= largest_product_;
}

}  // namespace npuref
