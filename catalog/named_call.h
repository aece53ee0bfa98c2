// A call whose inputs are tensors in memory, given by the names of their ports,
// as C, Python and the command line make it.

#ifndef NPUREF_CATALOG_NAMED_CALL_H_
#define NPUREF_CATALOG_NAMED_CALL_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// It refers to the inputs' memory.
struct NamedCall {
  static absl::StatusOr<NamedCall> Bind(
      const Operator& op, const std::map<std::string, TensorRef>& named,
      const JsonField& options, std::vector<OutputWish> outputs);

  // By an operator's name, with options and outputs as for CallOperator.
  static absl::StatusOr<NamedCall> Parse(
      std::string_view op, const std::map<std::string, TensorRef>& named,
      std::string_view options);

  // Runs the problem on other data in the same layouts, by port. `found` gets
  // the warnings for that data.
  absl::StatusOr<std::vector<Tensor>> RunOn(Inputs data, ThreadPool* pool,
                                            Warnings& found) const;

  const Operator* entry = nullptr;
  // By port.
  std::vector<std::optional<TensorRef>> inputs;
  std::unique_ptr<Problem> problem;
  Warnings warnings;
};

// The text of an object, or an empty one, with the operator's options and no
// other keys but these.
absl::StatusOr<JsonField> ParseOptionsOf(
    const Operator& op, std::string_view text,
    std::span<const std::string_view> other_keys);

// Among all operators. Fails with their names.
absl::StatusOr<const Operator*> OperatorNamed(std::string_view name);

}  // namespace npuref

#endif  // NPUREF_CATALOG_NAMED_CALL_H_
