// What a strategy means for a MatMul, by MindSpore's rules. See
// docs/sharding.md.

#ifndef NPUREF_OPS_MATMUL_PLAN_H_
#define NPUREF_OPS_MATMUL_PLAN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/layout/sharding.h"

namespace npuref {

// The operands' shapes as stored, before any transpose.
struct MatMulShapes {
  // [batch..., M, K, N], with the batch axes broadcast. Fails with
  // InvalidArgument if the operands do not fit together.
  absl::StatusOr<Shape> Extents() const;
  // The same without K.
  absl::StatusOr<Shape> ResultShape() const;

  Shape a;
  Shape b;
  bool transpose_a = false;
  bool transpose_b = false;
};

// One cut for each axis of each operand, as stored.
struct Strategy {
  // Takes "((2,2),(2,1))", with round or square brackets.
  static absl::StatusOr<Strategy> Parse(std::string_view text);
  // From one cut for each of [batch..., M, K, N]. An axis of size 1 gets 1.
  static Strategy OfCuts(const MatMulShapes& shapes, const Shape& cuts);
  std::string ToString() const;
  int64_t CutOfK(bool transpose_a) const {
    return a[a.size() - (transpose_a ? 2 : 1)];
  }

  Shape a;
  Shape b;
};

struct Distribution {
  Strategy strategy;
  // By default the product of the batch, M, K and N cuts.
  std::optional<int64_t> devices;
  // Sum the partials of a K cut by ReduceScatter rather than AllReduce.
  bool reduce_scatter = false;
};

struct MatMulPlan {
  enum class Forward : uint8_t { kNone, kAllReduce, kReduceScatter };

  // Fails with InvalidArgument, naming the operand, the axis and the rule.
  static absl::StatusOr<MatMulPlan> Make(const MatMulShapes& shapes,
                                         const Distribution& distribution);

  int64_t devices() const { return a.devices(); }

  // Which of the `k_cut` parts of K a rank sums over.
  int64_t KPart(int64_t rank) const;

  // The ranks whose partials are summed. Empty without a K cut.
  RankGroups ForwardGroups() const;
  std::vector<int64_t> ForwardGroupOf(int64_t rank) const;

  MatMulShapes shapes;
  Shape out_shape;
  Sharding a;
  Sharding b;
  // What a rank computes, and what it holds after the forward collective.
  Sharding partial;
  Sharding out;
  Forward forward = Forward::kNone;
  int64_t k_cut = 1;
  // How many neighbouring ranks do the same work.
  int64_t repeats = 1;
  // A and B are all-gathered before the product, so each rank has all of K.
  bool gathered = false;
};

std::string_view Name(MatMulPlan::Forward forward);

}  // namespace npuref

#endif  // NPUREF_OPS_MATMUL_PLAN_H_
