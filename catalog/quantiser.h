// What the quantisers' entries share. They have no sums, so their outputs are
// compared exactly.

#ifndef NPUREF_CATALOG_QUANTISER_H_
#define NPUREF_CATALOG_QUANTISER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/ops/row_pipeline.h"

namespace npuref {

class QuantiserProblem : public Problem {
 public:
  using Runner =
      std::function<absl::StatusOr<std::vector<Tensor>>(Inputs, ThreadPool*)>;

  QuantiserProblem(std::vector<Layout> outputs, Runner runner,
                   std::optional<GroupListInput> groups = std::nullopt)
      : Problem(std::move(outputs)),
        runner_(std::move(runner)),
        groups_(groups) {}

  // For an operator with one output, which is x after a few steps. A row is the
  // last axis of x, unless `columns` says otherwise.
  using StepMaker = std::function<absl::StatusOr<std::vector<RowStep>>(Inputs)>;
  static std::unique_ptr<Problem> OfSteps(
      const Layout& y, Rounding rounding, StepMaker steps,
      std::optional<GroupListInput> groups = std::nullopt,
      std::optional<int64_t> columns = std::nullopt);

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    return runner_(inputs, pool);
  }
  absl::Status Describe(Inputs inputs, Json& manifest) const override;
  std::optional<GroupListInput> group_list() const override { return groups_; }

 private:
  const Runner runner_;
  const std::optional<GroupListInput> groups_;
};

constexpr Option TypeOption(std::string_view name,
                            std::string_view by_default) {
  return ValueOption(name, Option::kType,
                     "The type of y, by its name or its number", by_default);
}

inline constexpr std::string_view kWideFloats = "float32 float16 bfloat16";

// Fails, naming the tensor, unless its type is one of the space-separated
// `types`.
absl::Status CheckTypeOf(std::string_view name, const Layout& tensor,
                         std::string_view types);

// The first output, of x's shape and of one of `types`.
absl::StatusOr<Layout> QuantisedOutput(const Call& call, DataType by_default,
                                       std::string_view types);

// The group index at `port`, whose ends cover the rows of x. `values` has a row
// for each group.
absl::StatusOr<GroupListInput> BindGroupIndex(const Call& call, size_t port,
                                              std::string_view values_name,
                                              const Layout& values);

// The step that multiplies each row by its group's values.
absl::StatusOr<RowStep> GroupStep(const GroupListInput& groups, Inputs inputs,
                                  const TensorRef& values);

}  // namespace npuref

#endif  // NPUREF_CATALOG_QUANTISER_H_
