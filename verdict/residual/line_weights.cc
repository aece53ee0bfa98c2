#include "npuref/verdict/residual/line_weights.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"

namespace npuref {
namespace {

// Every target's panel is a multiple of this many lines.
constexpr int64_t kLinesAtOnce = 8;

// Fourth powers of float32 values need float64's range.
struct SegmentPowers {
  double squares[kLinesAtOnce] = {};
  double fourths[kLinesAtOnce] = {};
  int32_t positives[kLinesAtOnce] = {};
  int32_t nonzeros[kLinesAtOnce] = {};
};

NPUREF_INLINED inline SegmentPowers PowersOf(const float* values, int64_t pitch,
                                             int64_t depth, float least) {
  using Floats [[clang::ext_vector_type(kLinesAtOnce)]] = float;
  using Doubles [[clang::ext_vector_type(kLinesAtOnce)]] = double;
  using Integers [[clang::ext_vector_type(kLinesAtOnce)]] = int32_t;
  Doubles squares = 0;
  Doubles fourths = 0;
  Integers positives = 0;
  Integers nonzeros = 0;
  for (int64_t k = 0; k < depth; ++k) {
    Floats factors;
    __builtin_memcpy(&factors, values + k * pitch, sizeof(factors));
    const Floats sizes = __builtin_elementwise_abs(factors);
    // A comparison gives -1 where it holds.
    const Integers counts = sizes > 0 && sizes <= FLT_MAX;
    const Floats weights = counts ? (sizes > least ? sizes : least) : 0;
    const Doubles wide = __builtin_convertvector(weights, Doubles);
    const Doubles square = wide * wide;
    squares += square;
    fourths += square * square;
    nonzeros -= counts;
    positives -= counts & (factors > 0);
  }
  SegmentPowers powers;
  __builtin_memcpy(powers.squares, &squares, sizeof(squares));
  __builtin_memcpy(powers.fourths, &fourths, sizeof(fourths));
  __builtin_memcpy(powers.positives, &positives, sizeof(positives));
  __builtin_memcpy(powers.nonzeros, &nonzeros, sizeof(nonzeros));
  return powers;
}

}  // namespace

absl::Status LineWeights::Allocate(int64_t lines) {
  const int64_t bytes = 4 * lines * segments_;
  NPUREF_ASSIGN_OR_RETURN(norms_, Buffer::Allocate(bytes));
  NPUREF_ASSIGN_OR_RETURN(square_norms_, Buffer::Allocate(bytes));
  return absl::OkStatus();
}

void LineWeights::Start(int64_t lines) {
  sizes_.assign(lines, 0);
  counts_.resize(lines);
  balances_.resize(lines);
  nonzeros_.assign(lines, 0);
  signs_.assign(lines, 0);
}

void LineWeights::Add(int64_t first, int64_t segment, const float* values,
                      int64_t depth, const float* scales) {
  const int64_t place = first * segments_ + segment * panel_;
  float* norms = norms_.as<float>() + place;
  // Until Finish, these are the 4-norms themselves.
  float* four_norms = square_norms_.as<float>() + place;
  float* sizes = &sizes_[first];
  int64_t* nonzeros = &nonzeros_[first];
  int64_t* signs = &signs_[first];
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t group = 0; group < panel_; group += kLinesAtOnce) {
      const SegmentPowers powers =
          PowersOf(values + group, panel_, depth, least_);
      float factors[kLinesAtOnce];
      for (int64_t i = 0; i < kLinesAtOnce; ++i)
        factors[i] = scales == nullptr ? 1 : scales[group + i];
      NPUREF_VECTORIZE
      for (int64_t i = 0; i < kLinesAtOnce; ++i) {
        const int64_t line = group + i;
        const double norm = std::sqrt(powers.squares[i]);
        // Float32's root is several times as fast, and a ratio fits its range.
        const auto ratio = static_cast<float>(
            powers.fourths[i] /
            (powers.squares[i] * powers.squares[i] + DBL_MIN));
        const double scaled = norm * std::fabs(factors[i]);
        norms[line] = scaled < FLT_MAX ? static_cast<float>(scaled) : FLT_MAX;
        four_norms[line] = norms[line] * std::sqrt(std::sqrt(ratio));
        sizes[line] = std::max(sizes[line], norms[line]);
        nonzeros[line] += powers.nonzeros[i];
        const int32_t sign = 2 * powers.positives[i] - powers.nonzeros[i];
        signs[line] += factors[i] < 0 ? -sign : sign;
      }
    }
  });
}

void LineWeights::Finish() {
  for (size_t line = 0; line < sizes_.size(); ++line) {
    counts_[line] = static_cast<float>(nonzeros_[line]);
    balances_[line] =
        static_cast<float>(signs_[line]) / std::max(counts_[line], 1.0F);
  }
  // A floor keeps the bounds true, and their arithmetic clear of subnormals.
  constexpr float kLeastShare = 0x1p-30F;
  const int64_t panel = panel_;
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t first = 0; first < std::ssize(sizes_); first += panel) {
      const float* sizes = &sizes_[first];
      for (int64_t segment = 0; segment < segments_; ++segment) {
        const int64_t place = first * segments_ + segment * panel;
        float* norms = norms_.as<float>() + place;
        float* square_norms = square_norms_.as<float>() + place;
        NPUREF_VECTORIZE
        for (int64_t i = 0; i < panel; ++i) {
          const float size = std::max(sizes[i], FLT_MIN);
          const float floor = norms[i] > 0 ? kLeastShare : 0;
          const float four_norm = std::max(square_norms[i] / size, floor);
          norms[i] = std::max(norms[i] / size, floor);
          square_norms[i] = four_norm * four_norm;
        }
      }
    }
  });
}

}  // namespace npuref
