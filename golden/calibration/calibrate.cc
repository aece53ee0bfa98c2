// Tries every unit. Nearly all fail on their first output, and an output that
// refuted one unit is tried first on the next.

#include "npuref/golden/calibration/calibrate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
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

std::vector<Unit> UnitsOfBlock(int block, int result, int most_align) {
  std::vector<Unit> units;
  for (const Rounding rounding : {Rounding::kTrunc, Rounding::kRint}) {
    for (int align = 1; align <= most_align; ++align)
      units.push_back({Unit::kBlockFused, block, align, result, rounding});
    units.push_back(
        {Unit::kBlockFused, block, Unit::kExactAlign, result, rounding});
  }
  return units;
}

// Drops the units that fail on any of `outputs`.
void Sift(std::vector<Unit>& units, const std::vector<Output>& outputs) {
  std::vector<Output> telling;
  std::erase_if(units, [&](const Unit& unit) {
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

std::vector<Unit> Fit(const std::vector<Output>& outputs, ThreadPool* pool) {
  std::vector<Unit> units = {{Unit::kFp32}, {Unit::kExact}};
  Sift(units, outputs);
  // A block longer than every K is the same as one of that K.
  const int64_t depth = std::ranges::max(outputs, {}, [](const Output& o) {
                          return o.capture->depth;
                        }).capture->depth;
  for (int result = FractionBitsUsed(outputs); result <= 23; ++result) {
    std::vector<std::vector<Unit>> by_block(
        std::min<int64_t>(depth, Unit::kMaxBlock));
    ParallelFor(pool, std::ssize(by_block), [&](int64_t task, int /*worker*/) {
      const DefaultFloatMode float_mode;
      by_block[task] =
          UnitsOfBlock(static_cast<int>(task) + 1, result, Unit::kMaxAlign);
      Sift(by_block[task], outputs);
    });
    const size_t before = units.size();
    for (const std::vector<Unit>& fitting : by_block)
      units.insert(units.end(), fitting.begin(), fitting.end());
    // More bits than the outputs use can fit only while they make no
    // difference.
    if (units.size() == before && result < 22) result = 22;
  }
  return units;
}

void FindNearest(const std::vector<Output>& outputs, Calibration& calibration) {
  std::vector<std::pair<int64_t, Unit>> ranked = {{0, {Unit::kFp32}},
                                                  {0, {Unit::kExact}}};
  for (int block = 1; block <= Unit::kMaxBlock; block *= 2) {
    for (const Unit& unit : UnitsOfBlock(block, FractionBitsUsed(outputs), 40))
      ranked.emplace_back(0, unit);
  }
  // First all of them on a sample, then the best few on everything.
  for (const size_t step : {outputs.size() / 199 + 1, size_t{1}}) {
    for (auto& [equal, unit] : ranked) {
      equal = 0;
      for (size_t i = 0; i < outputs.size(); i += step)
        equal += outputs[i].ReproducedBy(unit) ? 1 : 0;
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const auto& entry) { return entry.first; });
    ranked.resize(16);
  }
  calibration.nearest = ToString(ranked[0].second);
  calibration.nearest_share = static_cast<double>(ranked[0].first) /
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
  std::vector<Unit> units = Fit(fitted, pool);
  Calibration calibration = {
      {}, std::ssize(fitted), std::ssize(held_out), std::ssize(units)};
  Sift(units, held_out);
  calibration.refuted -= std::ssize(units);
  for (const Unit& unit : units) calibration.units.push_back(ToString(unit));
  if (units.empty()) {
    fitted.insert(fitted.end(), held_out.begin(), held_out.end());
    FindNearest(fitted, calibration);
  }
  return calibration;
}

}  // namespace npuref
