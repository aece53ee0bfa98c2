// The operators that a graph may use. docs/graphs.md lists their attributes.

#ifndef NPUREF_OPS_OPERATORS_H_
#define NPUREF_OPS_OPERATORS_H_

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/param/graph.h"

namespace npuref {

struct Operator {
  enum Kind : uint8_t {
    kConv2D,
    kMatMul,
    kAdd,
    kRelu,
    kLeakyRelu,
    kCopy,
    kAllReduce
  };

  // Ignores case. Fails with the list of names.
  static absl::StatusOr<const Operator*> Find(std::string_view name);

  // The layout of a node's output. What the node does not state follows from
  // its inputs: the format from the first that has the output's rank.
  absl::StatusOr<Layout> Infer(const Node& node,
                               std::span<const Layout> inputs) const;

  // `inputs` and `out` may be matching slices of what Infer saw.
  absl::StatusOr<Tensor> Run(const Node& node,
                             std::span<const TensorRef> inputs,
                             const Layout& out, ThreadPool* pool) const;

  std::string_view name;
  Kind kind;
  size_t least_inputs;
  size_t most_inputs;
  // Separated by spaces.
  std::string_view attributes;
};

// A node's attributes, for a MatMul and for a Conv2D. Every operator has the
// first one's `out_cast`.
absl::StatusOr<MatMulOptions> MatMulOptionsOf(const Node& node);
absl::StatusOr<Conv2DOptions> ConvOptionsOf(const Node& node);
// A LeakyReLU's alpha.
absl::StatusOr<float> SlopeOf(const Node& node);

}  // namespace npuref

#endif  // NPUREF_OPS_OPERATORS_H_
