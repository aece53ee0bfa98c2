// Combines the tensors of several ranks in a stated order and type.

#ifndef NPUREF_OPS_REDUCTION_H_
#define NPUREF_OPS_REDUCTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// How the tensors of a group of n ranks are combined, element by element.
struct Reduction {
  enum class Op : uint8_t { kSum, kMax, kMin, kProd };
  enum class Order : uint8_t {
    // ((x0 + x1) + x2) + ...
    kRank,
    // The elements, in row-major order, form n chunks of ceil(count / n). Chunk
    // j starts from member j + 1 and goes round the ring to member j.
    kRing,
    // With p the largest power of two up to n, members p and later first join
    // member i - p. Then member i takes in member i + p/2, i + p/4, and so on.
    kHalvingDoubling,
  };

  static absl::StatusOr<Op> ParseOp(std::string_view text);
  static absl::StatusOr<Order> ParseOrder(std::string_view text);

  Op op = Op::kSum;
  Order order = Order::kRank;
  // Each member is cast to it, and each step rounds or wraps to it. By default
  // the members' own type.
  std::optional<DataType> type;
};

std::string_view Name(Reduction::Op op);
std::string_view Name(Reduction::Order order);

// Gives a plain tensor of the reduction's type. A NaN result is the positive
// quiet NaN; max and min pass NaN on, and put -0 below +0. Fails with
// InvalidArgument unless the members have one shape and one numeric type.
absl::StatusOr<Tensor> Reduce(std::span<const TensorRef> members,
                              const Reduction& reduction,
                              ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_OPS_REDUCTION_H_
