// A storage format is data: a formula that gives each storage axis in terms of
// the logical axes. NC1HWC0 is "N, C/C0, H, W, C%C0".
//
//   formula = ["...,"] axis {"," axis}
//   axis    = factor {factor}           neighbours merge, row-major
//   factor  = (LETTER | "(" axis ")") {("/" | "%" | "|") size}
//   size    = NUMBER | "C0" | "H0" | ...
//
// x/s and x%s split x, which pads it to a multiple of s. x|s leaves a gap after
// the first s of x, up to a multiple of 16. With "...", R and C are the last
// two axes and those before them stay in front. Otherwise the letters are N, C,
// H, W and perhaps D, and the origin format says which axis is which.

#ifndef NPUREF_LAYOUT_FORMULA_H_
#define NPUREF_LAYOUT_FORMULA_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/fixed_vector.h"
#include "npuref/base/shape.h"

namespace npuref {

// The sizes that a formula may name.
enum class Size : uint8_t {
  kNumber,
  kC0,
  kH0,
  kGroupOutputs,     // O
  kGroupsPerFilter,  // E
  kInputSize,        // I
  kHiddenSize,       // HS
};

class Sizes {
 public:
  int64_t& operator[](Size size) { return values_[static_cast<int>(size)]; }
  int64_t operator[](Size size) const {
    return values_[static_cast<int>(size)];
  }

 private:
  std::array<int64_t, static_cast<int>(Size::kHiddenSize) + 1> values_ = {};
};

// The rows of a matrix unit's tile, to which x|s pads.
inline constexpr int64_t kTileRows = 16;

struct Formula {
  static constexpr int kMaxTerms = 40;

  enum class Op : uint8_t { kAxis, kDiv, kMod, kGap, kMerge };

  // `a` and `b` are earlier terms. Equal terms are stored once.
  struct Term {
    Op op;
    char letter = 0;
    Size size = Size::kNumber;
    int a = 0;
    int b = 0;
    int64_t number = 0;

    bool operator==(const Term&) const = default;
  };

  // Fails with InvalidArgument, giving the place in the text.
  static absl::StatusOr<Formula> Parse(std::string_view text);

  bool Uses(Size size) const;
  bool Uses(char letter) const;

  std::string text;
  bool matrix = false;
  FixedVector<Term, kMaxTerms> terms;
  // The term of each storage axis.
  FixedVector<int, kMaxRank> axes;
};

// The formula for a oneDNN tag such as "nChw16c", "OIhw4i16o4i" or "aBcd16b",
// or an empty string if `tag` is not one.
std::string FormulaOfTag(std::string_view tag);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_FORMULA_H_
