// An operator as data: its ports, its options, and a function that checks a
// call.
//
// Case keys, graph attributes, flags, the case schema, the manifest's options
// and the calls from C and Python all come from these entries. CONTRIBUTING.md
// walks through adding one.

#ifndef NPUREF_CATALOG_OPERATOR_H_
#define NPUREF_CATALOG_OPERATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/catalog/problem.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// An input or an output.
struct Port {
  std::string_view name;
  std::string_view help;
  bool optional = false;
  // A case must name it as a tensor's "role": its place in the list does not
  // do.
  bool needs_role = false;
  // In a graph it is a parameter, and so does not decide how the graph is cut.
  bool is_weight = false;
};

struct Option {
  enum Kind : uint8_t {
    kSwitch,
    kInteger,
    kNumber,
    kText,
    // Of whole numbers.
    kList,
    // A type's name or its number in GraphEngine.
    kType,
    // A list of cuts for each operand, or the same as a text.
    kCuts,
    // An object with a "dev_matrix" and a "tensor_map".
    kSharding
  };

  std::string_view name;
  Kind kind;
  // What its value is called in a command's help.
  std::string_view value_name;
  std::string_view help;
  // What holds without it, in words.
  std::string_view by_default;
  // The texts that it may be, separated by spaces. Empty if there are others.
  std::string_view choices;
  // The vendor has it, and it changes no value.
  bool is_ignored = false;
};

// What a caller states of an output. The rest is the operator's default.
struct OutputWish {
  std::optional<DataType> type;
  std::optional<Storage> storage;
  // It is only checked.
  std::optional<Shape> shape;
  // Where this was stated, for an error.
  std::optional<JsonField> place;
};

struct Operator;

// The options and the layouts of the inputs, but no tensor's data.
struct Call {
  // An output in format ND, unless another is stated or `inherits_format` is
  // set.
  absl::StatusOr<Layout> PlainOutput(size_t port, DataType default_type,
                                     const Shape& shape) const;
  // An output with the origin format of the first input of its rank, and by
  // default in that input's format too.
  absl::StatusOr<Layout> OutputLikeInput(size_t port, DataType default_type,
                                         const Shape& shape) const;

  // An object. It may have other keys too, such as a case's.
  JsonField options;
  // By port. Bind makes each list as long as the operator's.
  std::vector<std::optional<Layout>> inputs;
  std::vector<OutputWish> outputs;
  // As in a graph, where a value's format passes on to the next.
  bool inherits_format = false;
  // Bind sets it.
  const Operator* op = nullptr;
};

struct Operator {
  // How a case of it may be spread over devices.
  enum class Spread : uint8_t {
    // Not at all, or as its own options say: see Problem::ranks.
    kByOptions,
    // Over the dies of a chip, as a graph of one node.
    kOverDies,
    // Its inputs and its outputs are those of all ranks, stacked along a first
    // axis.
    // A case states the shape and the format of one rank's.
    kStackedRanks
  };

  // Checks a call. Fails, naming the input or the option at fault.
  absl::StatusOr<std::unique_ptr<Problem>> Bind(Call call) const;

  // Fails on a key that is neither an option nor among `other_keys`, and lists
  // the options.
  absl::Status CheckOptions(const JsonField& field,
                            std::span<const std::string_view> other_keys) const;
  bool HasOption(std::string_view key) const;
  bool IsVendors() const { return !source.empty(); }

  // Fails with the names of the inputs.
  absl::StatusOr<size_t> FindInput(std::string_view port_name) const;
  // Those that are needed, and those that may be given by their place alone.
  size_t RequiredInputs() const;
  size_t PositionalInputs() const;

  std::string_view name;
  std::string_view summary;
  // Other names, separated by spaces.
  std::string_view aliases;
  std::span<const Port> inputs;
  std::span<const Port> outputs;
  std::span<const Option> options;
  // A small case, whose tensors have the names of the ports. One test runs it
  // through every front.
  std::string_view example;
  // Gets a call whose required inputs are there.
  absl::StatusOr<std::unique_ptr<Problem>> (*bind)(const Call& call);

  // The rest is for some operators only.
  Spread spread = Spread::kByOptions;
  bool can_be_case = true;
  bool can_be_node = true;
  // In a case, the origin format that either side states holds for both.
  bool shares_origin = false;
  // For a dump, which lacks the options: adds to those that are stated the only
  // ones that give this output, and describes them.
  absl::StatusOr<std::string> (*guess_options)(std::span<const Layout> inputs,
                                               const Shape& output,
                                               Json& options) = nullptr;

  // An operator of the vendor's has the first two, and its test files may name
  // it. They are what it computes and where that is from. The third is what the
  // vendor leaves open, and we chose.
  std::string_view formula;
  std::string_view source;
  std::string_view our_choice;
};

}  // namespace npuref

#endif  // NPUREF_CATALOG_OPERATOR_H_
