// A MindSpore strategy checkpoint in memory: how operators and parameters are
// cut.

#ifndef NPUREF_PARAM_STRATEGY_CHECKPOINT_H_
#define NPUREF_PARAM_STRATEGY_CHECKPOINT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/param/param_layout.h"

namespace npuref {

// What MindSpore saves of a parallel strategy. See docs/models.md.
//
// Each `unknown` is the text of a JSON object, or empty: keys that a file had
// and that mean nothing here, kept so that they can be written back.
struct StrategyCheckpoint {
  struct Operator {
    std::string name;
    int64_t stage = 0;
    // For each input.
    std::vector<Shape> cuts;
    std::string unknown;
  };
  struct Parameter {
    // STAGE-NAME, once stages are merged.
    std::string name;
    ParamLayout layout;
    std::string unknown;
  };

  // Fails on a layout that contradicts itself, and on a repeated parameter.
  absl::Status Check() const;

  // It counts saves, and is no pipeline stage.
  int64_t current_stage = 1;
  std::vector<Operator> operators;
  std::vector<Parameter> parameters;
  std::string unknown;
};

// Joins the files that the ranks of a pipeline saved, given by their names. A
// stage that was seen before is skipped. Fails unless the stages run from 0
// without a gap.
absl::StatusOr<StrategyCheckpoint> MergeStages(
    const std::vector<std::pair<std::string, StrategyCheckpoint>>& files);

// A parameter's name, taken apart. Only leading digits and a '-' are a stage.
struct StagedName {
  static StagedName Of(std::string_view stored);

  std::optional<int64_t> stage;
  std::string_view name;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_STRATEGY_CHECKPOINT_H_
