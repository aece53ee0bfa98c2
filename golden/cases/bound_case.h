// A case that the catalog has checked: one operator's problem, or a graph with
// its cut over dies. Writing a golden, judging one and drawing exact sums all
// start from it.

#ifndef NPUREF_GOLDEN_CASES_BOUND_CASE_H_
#define NPUREF_GOLDEN_CASES_BOUND_CASE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/thread_pool.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/golden/cases/case.h"
#include "npuref/layout/layout.h"
#include "npuref/ops/derivation.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

// The "op" of a case that is a whole graph.
inline constexpr std::string_view kGraphCase = "Graph";

// The case's operator, or null for a graph. Fails with the names that there
// are.
absl::StatusOr<const Operator*> OperatorOf(const Case& spec);

// Fails on a key that the case's operator does not have.
absl::Status CheckKeys(const Case& spec);

// Gives the inputs what their operator implies: a common origin format, an axis
// of ranks, or the formulas of exact sums.
absl::Status PrepareInputs(Case& spec, Warnings& warnings);

struct BoundCase {
  // `inputs` has a layout for each of the case's.
  static absl::StatusOr<BoundCase> Of(const Case& spec,
                                      std::span<const Layout> inputs);
  // With the layouts that the case states, or its files have.
  static absl::StatusOr<BoundCase> Of(const Case& spec);

  // The case's inputs, for `problem`.
  std::vector<std::optional<TensorRef>> ByPort(
      const std::vector<SharedTensor>& inputs) const;

  // Gives the derivation of the output of this name, or nothing if none can say
  // it.
  using Deriver = std::function<absl::StatusOr<std::optional<Derivation>>(
      const std::string& output, ResultPart result)>;
  // This and the inputs must outlive it, and it its derivations.
  Deriver DeriverFor(const std::vector<SharedTensor>& inputs,
                     ThreadPool* pool) const;

  // Whether it sums float products without saying how.
  bool LeavesUnitOpen() const;

  // Null for a graph.
  const Operator* op = nullptr;
  // For each input of the case, its operator's port.
  std::vector<size_t> ports;
  std::vector<std::string> output_names;
  // Null for a graph.
  std::shared_ptr<const Problem> problem;
  // For a graph, and for an operator that is spread over dies. The case's
  // inputs are its first nodes.
  std::optional<Graph> graph;
  std::optional<DiePlan> plan;
  // Whether the first input has floats.
  bool has_floats = false;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_BOUND_CASE_H_
