#include "npuref/golden/calibration/candidates.h"

#include <algorithm>
#include <iterator>

namespace npuref {
namespace {

constexpr int kLongestTried = 256;

// The unit without a span, and with each that suits it.
std::vector<Unit> WithEachSpan(Unit unit) {
  std::vector<Unit> units = {unit};
  for (unit.span = unit.Group(); unit.span <= kLongestTried; unit.span *= 2)
    units.push_back(unit);
  return units;
}

}  // namespace

std::vector<Unit> PlainShapes(int64_t depth) {
  std::vector<Unit> shapes;
  for (int block = 1; block <= std::min<int64_t>(depth, Unit::kMaxBlock);
       ++block)
    shapes.push_back({.kind = Unit::kBlockFused, .block = block});
  return shapes;
}

std::vector<Unit> KeyedShapes() {
  std::vector<Unit> shapes;
  for (const bool sums_float16 : {false, true}) {
    for (int block = 1; block <= kLongestTried; block *= 2) {
      for (const Unit::Order order : {Unit::kRising, Unit::kInterleaved}) {
        if (order == Unit::kInterleaved && block == 1) continue;
        std::ranges::copy(WithEachSpan({.kind = Unit::kBlockFused,
                                        .block = block,
                                        .order = order,
                                        .sums_float16 = sums_float16}),
                          std::back_inserter(shapes));
      }
    }
  }
  std::erase_if(shapes, [](const Unit& shape) {
    return shape.order == Unit::kRising && shape.span == 0 &&
           !shape.sums_float16;
  });
  return shapes;
}

std::vector<Unit> Fp32Variants() {
  std::vector<Unit> units;
  for (const bool flushes : {false, true}) {
    for (const Unit::Order order : {Unit::kRising, Unit::kSwapped})
      std::ranges::copy(WithEachSpan({.order = order, .flushes = flushes}),
                        std::back_inserter(units));
  }
  std::erase(units, Unit());
  return units;
}

std::vector<Unit> UnitsOfShape(const Unit& shape, int result, int most_align) {
  std::vector<Unit> units;
  for (const Rounding rounding : {Rounding::kTrunc, Rounding::kRint}) {
    if (shape.sums_float16 && (result != 10 || rounding != Rounding::kRint))
      continue;
    Unit unit = shape;
    unit.result = result;
    unit.rounding = rounding;
    for (unit.align = 1; unit.align <= most_align; ++unit.align)
      units.push_back(unit);
    unit.align = Unit::kExactAlign;
    units.push_back(unit);
  }
  return units;
}

}  // namespace npuref
