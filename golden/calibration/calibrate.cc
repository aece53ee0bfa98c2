// Tries every plain unit and, if none fits, those with further keys. Nearly all
// fail on their first output, and an output that refuted one unit is tried
// first on the next.

#include "npuref/golden/calibration/calibrate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/golden/calibration/candidates.h"
#include "npuref/golden/calibration/capture.h"
#include "npuref/kernels/dot.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {
namespace {

struct Output {
  bool ReproducedBy(const Unit& unit) const {
    const Dot dot = {capture->a_row(row), capture->b.data() + column,
                     capture->columns, capture->depth, capture->bias[column]};
    const float computed = Evaluate(
        {unit, PrecisionOf(capture->a_type), PrecisionOf(capture->b_type)},
        dot);
    return std::bit_cast<uint32_t>(computed) ==
               std::bit_cast<uint32_t>(value()) ||
           (std::isnan(computed) && std::isnan(value()));
  }
  float value() const { return capture->d[row * capture->columns + column]; }

  const Capture* capture;
  int64_t row;
  int64_t column;
};

// The fraction bits that the outputs use: `result` cannot be fewer.
int FractionBitsUsed(const std::vector<Output>& outputs) {
  uint32_t used = 1U << 22;
  for (const Output& output : outputs) {
    if (std::isfinite(output.value()))
      used |= std::bit_cast<uint32_t>(output.value());
  }
  return 23 - std::countr_zero(used);
}

// Drops the units that fail on any of `outputs`.
void Sift(std::vector<Unit>& units, const std::vector<Output>& outputs) {
  std::vector<Output> telling;
  std::erase_if(units, [&](const Unit& unit) {
    LeaveIfStopped();
    const auto refutes = [&](const Output& output) {
      return !output.ReproducedBy(unit);
    };
    if (const auto known = std::ranges::find_if(telling, refutes);
        known != telling.end()) {
      std::rotate(telling.begin(), known, known + 1);
      return true;
    }
    const auto found = std::ranges::find_if(outputs, refutes);
    if (found != outputs.end()) telling.insert(telling.begin(), *found);
    return found != outputs.end();
  });
}

// Adds those units of the shapes that reproduce `outputs`, and keep from
// `least_result` to `most_result` fraction bits.
void AddFits(const std::vector<Unit>& shapes, int least_result, int most_result,
             const std::vector<Output>& outputs, ThreadPool* pool,
             std::vector<Unit>& units) {
  std::vector<std::vector<Unit>> by_shape(shapes.size());
  ParallelFor(pool, std::ssize(shapes), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode float_mode;
    for (int result = least_result; result <= most_result; ++result)
      std::ranges::copy(UnitsOfShape(shapes[task], result, Unit::kMaxAlign),
                        std::back_inserter(by_shape[task]));
    Sift(by_shape[task], outputs);
  });
  for (const std::vector<Unit>& fitting : by_shape)
    units.insert(units.end(), fitting.begin(), fitting.end());
}

std::vector<Unit> FitPlain(const std::vector<Output>& outputs,
                           ThreadPool* pool) {
  std::vector<Unit> units = {{Unit::kFp32}, {Unit::kExact}};
  Sift(units, outputs);
  const int64_t depth = std::ranges::max(outputs, {}, [](const Output& o) {
                          return o.capture->depth;
                        }).capture->depth;
  for (int result = FractionBitsUsed(outputs); result <= 23; ++result) {
    const size_t before = units.size();
    AddFits(PlainShapes(depth), result, result, outputs, pool, units);
    // More bits than the outputs use can fit only while they make no
    // difference.
    if (units.size() == before && result < 22) result = 22;
  }
  return units;
}

std::vector<Unit> FitKeyed(const std::vector<Output>& outputs,
                           ThreadPool* pool) {
  std::vector<Unit> units = Fp32Variants();
  Sift(units, outputs);
  // A span joins the sum in full width, so the outputs say nothing of `result`.
  AddFits(KeyedShapes(), 1, 23, outputs, pool, units);
  return units;
}

struct RankedUnit {
  Unit unit;
  int64_t equal_outputs = 0;
};

// Keeps the `kept` units that reproduce most of about `sampled` outputs.
void KeepNearest(const std::vector<Output>& outputs, size_t sampled,
                 size_t kept, ThreadPool* pool,
                 std::vector<RankedUnit>& ranked) {
  const size_t stride = outputs.size() / sampled + 1;
  ParallelFor(pool, std::ssize(ranked), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode float_mode;
    RankedUnit& entry = ranked[task];
    entry.equal_outputs = 0;
    for (size_t i = 0; i < outputs.size(); i += stride)
      entry.equal_outputs += outputs[i].ReproducedBy(entry.unit) ? 1 : 0;
  });
  std::ranges::stable_sort(ranked, std::greater(), &RankedUnit::equal_outputs);
  ranked.resize(std::min(kept, ranked.size()));
}

void FindNearest(const std::vector<Output>& outputs, ThreadPool* pool,
                 Calibration& calibration) {
  constexpr int kMostAlign = 40;
  const int result = FractionBitsUsed(outputs);
  const auto add = [](const std::vector<Unit>& units,
                      std::vector<RankedUnit>& ranked) {
    for (const Unit& unit : units) ranked.push_back({.unit = unit});
  };
  // These are many, so a small sample thins them out first.
  std::vector<RankedUnit> keyed;
  add(Fp32Variants(), keyed);
  for (const Unit& shape : KeyedShapes())
    add(UnitsOfShape(shape, shape.sums_float16 ? std::max(result, 10) : result,
                     kMostAlign),
        keyed);
  KeepNearest(outputs, 47, 500, pool, keyed);
  // The plain units come first, and so win a tie.
  std::vector<RankedUnit> ranked = {{.unit = {Unit::kFp32}},
                                    {.unit = {Unit::kExact}}};
  for (const Unit& shape : PlainShapes(Unit::kMaxBlock)) {
    if (std::has_single_bit<unsigned>(shape.block))
      add(UnitsOfShape(shape, result, kMostAlign), ranked);
  }
  ranked.insert(ranked.end(), keyed.begin(), keyed.end());
  KeepNearest(outputs, 199, 16, pool, ranked);
  KeepNearest(outputs, outputs.size() + 1, 1, pool, ranked);
  calibration.nearest = ToString(ranked[0].unit);
  calibration.nearest_share = static_cast<double>(ranked[0].equal_outputs) /
                              static_cast<double>(outputs.size());
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const std::vector<std::string>& paths,
                                      ThreadPool* pool) {
  std::vector<Capture> captures;
  for (const std::string& path : paths) {
    NPUREF_ASSIGN_OR_RETURN(std::vector<Capture> read, Capture::Read(path));
    std::ranges::move(read, std::back_inserter(captures));
  }
  std::vector<Output> fitted;
  std::vector<Output> held_out;
  for (const Capture& capture : captures) {
    for (int64_t i = 0; i < capture.rows * capture.columns; ++i) {
      const Output output = {&capture, i / capture.columns,
                             i % capture.columns};
      (output.row < capture.first_held_out ? fitted : held_out)
          .push_back(output);
    }
  }
  if (fitted.empty()) return Invalid("there are no outputs to fit");
  const DefaultFloatMode float_mode;
  std::vector<Unit> units = FitPlain(fitted, pool);
  Calibration calibration = {.fitted_values = std::ssize(fitted),
                             .held_out_values = std::ssize(held_out),
                             .refuted = std::ssize(units)};
  Sift(units, held_out);
  calibration.refuted -= std::ssize(units);
  if (units.empty()) {
    // With a narrow type, thousands of the further units pass the fitted
    // values. They fail soonest on all values at once, the random ones first.
    std::vector<Output> all = std::move(held_out);
    all.insert(all.end(), fitted.begin(), fitted.end());
    units = FitKeyed(all, pool);
    if (units.empty()) FindNearest(all, pool, calibration);
  }
  for (const Unit& unit : units) calibration.units.push_back(ToString(unit));
  return calibration;
}

}  // namespace npuref
