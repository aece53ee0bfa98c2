// A checked call of an operator, with every default filled in.
//
// An operator need only say how to run. Each other method has a default, and
// gives it more: a verdict, a place in a cut graph, or each rank's tensors.

#ifndef NPUREF_CATALOG_PROBLEM_H_
#define NPUREF_CATALOG_PROBLEM_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/derivation.h"
#include "npuref/ops/gemm/conv_geometry.h"
#include "npuref/ops/group_list.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/reduction.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// One for each of the operator's ports, in the layouts that the call had.
using Inputs = std::span<const std::optional<TensorRef>>;

// A tensor that a device gives.
struct ResultPart {
  size_t port = 0;
  OutputPart part;
  // For a rank's own sum before a collective.
  std::optional<int64_t> partial_of_rank;
  // Whose result it is, unless it is a whole one.
  std::optional<int64_t> rank;
};

// What an input is to a sum of products.
enum class ProductInput : uint8_t {
  kA,
  kB,
  kBias,
  // The c of alpha * sum + beta * c.
  kC,
  // It is added to the finished result, or multiplies it.
  kLastAddend,
  kLastFactor,
  // In the order of kScaleFields.
  kScale,
  kOffset,
  kTokenScale,
  kAScale,
  kBScale,
  kBOffset,
  kGradient,
  // It is no part of the sums.
  kOther,
  // The vendor has the port, but we do not compute that form.
  kRefused
};

// For a convolution's two operands: their logical axes that are N, C and then
// the spatial ones.
struct ConvAxes {
  Shape x;
  Shape filter;
};

// A sum of products, as far as its shapes and options say.
struct ProductForm {
  // It has one of the two.
  std::optional<MatMulShapes> matrices;
  std::optional<ConvGeometry> window;
  // Empty unless it is named.
  std::string unit;
  std::optional<DataType> reduction_type;
  // How many ranks do the same work.
  int64_t repeats = 1;
  // The elements that share one of an operand's scales.
  int64_t group_size = 1;
  // By port.
  std::vector<ProductInput> inputs;
  // With a window.
  ConvAxes axes;
  // How many of the matrices' products are added up, over ranks or a batch.
  int64_t summed_matrices = 1;
  // Whether every input has a first axis of experts or of ranks.
  bool is_stacked = false;
  // Numbers that multiply the sum or an addend.
  std::vector<float> coefficients;
  // A type that holds no more whole numbers than the operands keep on their way
  // in.
  std::optional<DataType> narrowed_operands;
};

// An input that says which rows belong together.
struct GroupListInput {
  size_t port;
  GroupList list;
};

// What an operator does that works on each element alone, and then casts.
struct ElementStep {
  enum Kind : uint8_t {
    kCopy,
    kAdd,
    // A slope of 0 is a ReLU.
    kLeakyRelu,
    // A copy, unless a graph's plan has it sum over the dies.
    kSumOverDies
  };

  Kind kind;
  float slope = 0;
  CastOptions cast;
};

// One rank's slice of an input, of a partial sum or of an output.
struct RankTensor {
  enum Role : uint8_t { kInput, kPartial, kOutput };

  Role role;
  size_t port;
  int64_t rank;
  // In any format, or a window. It lasts only for the call that it is given to.
  TensorRef values;
  // Within the whole tensor.
  Shape offset;
};
using RankSink = absl::FunctionRef<absl::Status(const RankTensor&)>;

class Problem {
 public:
  explicit Problem(std::vector<Layout> outputs)
      : outputs_(std::move(outputs)) {}
  virtual ~Problem() = default;

  // Of those that this call gives. For stacked ranks, of one rank's.
  const std::vector<Layout>& outputs() const { return outputs_; }

  // Of options that are stated, but cannot act in this call.
  const Warnings& warnings() const { return warnings_; }
  void WarnIfStated(const JsonField& options, std::string_view key,
                    std::string_view reason) {
    const JsonField option = options[key];
    if (option && (!option.IsBool() || option.Bool()))
      Warn(absl::StrCat(key, " is ignored, since ", reason));
  }
  void Warn(std::string warning) { warnings_.push_back(std::move(warning)); }

  virtual absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                                  ThreadPool* pool) const = 0;

  // Adds the options to a manifest, as they came out.
  virtual absl::Status Describe(Inputs /*inputs*/, Json& /*manifest*/) const {
    return absl::OkStatus();
  }

  // The sums behind a result. Without any, its default rule is "exact", and
  // only faults of layout are diagnosed.
  virtual absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs /*inputs*/, const ResultPart& /*result*/) const {
    return std::nullopt;
  }

  // What kind of work it is, for exact sums and for graphs.
  virtual std::optional<ProductForm> product() const { return std::nullopt; }
  virtual std::optional<GroupListInput> group_list() const {
    return std::nullopt;
  }
  virtual std::optional<ElementStep> step() const { return std::nullopt; }
  virtual std::optional<Reduction> reduction() const { return std::nullopt; }

  // The ranks that it is spread over, or 0 if it has none.
  virtual int64_t ranks() const { return 0; }
  // Whether the ranks' outputs are also given as one whole tensor.
  virtual bool joins_ranks() const { return false; }
  // All that RunRanks reads of an input for this one rank, if that is less than
  // the whole.
  virtual std::optional<Slice> PartFor(size_t /*port*/,
                                       int64_t /*rank*/) const {
    return std::nullopt;
  }
  // Gives every tensor of the `wanted` ranks, which rise, to `sink`.
  virtual absl::Status RunRanks(Inputs /*inputs*/,
                                std::span<const int64_t> /*wanted*/,
                                RankSink /*sink*/, ThreadPool* /*pool*/) const {
    return absl::OkStatus();
  }

  // The result of an operator with one output.
  static absl::StatusOr<std::vector<Tensor>> Only(
      absl::StatusOr<Tensor> output) {
    if (!output.ok()) return output.status();
    std::vector<Tensor> outputs;
    outputs.push_back(*std::move(output));
    return outputs;
  }

 private:
  std::vector<Layout> outputs_;
  Warnings warnings_;
};

// The inputs of a call that is only being checked. See ops/gemm/held_tensor.h.
inline std::vector<std::optional<TensorRef>> WithoutData(
    std::span<const std::optional<Layout>> layouts) {
  std::vector<std::optional<TensorRef>> tensors(layouts.size());
  for (size_t port = 0; port < layouts.size(); ++port) {
    if (layouts[port]) tensors[port] = TensorRef{.layout = *layouts[port]};
  }
  return tensors;
}

// Gives a slice of `whole` to the sink. `base` is the offset of `whole` itself,
// if that is a slice too.
inline absl::Status GiveSlice(RankSink sink, RankTensor::Role role, size_t port,
                              int64_t rank, const TensorRef& whole,
                              const Slice& slice, const Shape& base = {}) {
  absl::StatusOr<TensorRef> window = Window(whole, slice);
  if (!window.ok()) return window.status();
  Shape offset = slice.offset;
  for (int axis = 0; axis < base.size(); ++axis) offset[axis] += base[axis];
  return sink({.role = role,
               .port = port,
               .rank = rank,
               .values = *std::move(window),
               .offset = offset});
}

}  // namespace npuref

#endif  // NPUREF_CATALOG_PROBLEM_H_
