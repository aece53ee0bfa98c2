// Solves for the values that a device used in place of one input's. An output
// is linear in each input alone, so the outputs that share a row of A or a
// column of B give that line's values by least squares. Spare outputs test the
// fit.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_USED_VALUES_H_
#define NPUREF_DIAGNOSIS_INFERENCE_USED_VALUES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "npuref/diagnosis/inference/map_search.h"
#include "npuref/diagnosis/inference/source_input.h"
#include "npuref/diagnosis/inference/sum_model.h"

namespace npuref {

// What the solvers know of a device's output.
struct Observed {
  // The device's value less the golden's, both as SumModel::LinearOfOutput
  // gives them, with what rounding may add.
  std::function<Prediction(const Place&)> error;
  // The part of that which comes after the sum.
  std::function<double(const Place&)> rounding;
  std::function<bool(const Place&)> is_wrong;
  // Some that are.
  std::vector<Place> wrong;
};

struct SolvedInput {
  // By the input's coordinates, or without a known input, by line and k.
  std::vector<UsedValue> values;
  // The indices into SumModel::ks at which an operand's value was another.
  std::set<int64_t> changed_ks;
};

// The most k that SolveFactors takes.
inline constexpr int64_t kMostSolvedK = 640;

// For an operand, if only these indices into SumModel::ks are at fault. None
// unless that explains the errors.
std::optional<SolvedInput> SolveFactors(const SumModel& model,
                                        const SourceInput& input,
                                        const Observed& observed,
                                        std::span<const int64_t> ks);

// The same from the other operand's tracers: a line that is zero at all k but
// one shows that k's values. Nothing tests these, and they may be none.
SolvedInput ReadTracedFactors(const SumModel& model, const SourceInput& input,
                              const Observed& observed);

// For a bias, a scale or an offset.
std::optional<SolvedInput> SolveLineValues(const SumModel& model,
                                           const SourceInput& input,
                                           const Observed& observed);

// All indices of a short axis. Of a long one, those that show its strides: the
// first few, where tiles may begin, and the last.
std::vector<int64_t> TellingIndices(int64_t extent, int64_t most_taken_whole);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_USED_VALUES_H_
