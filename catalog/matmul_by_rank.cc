// What each rank of a sliced MatMul holds: its inputs, its partial sum and its
// output, and the same for the two gradients.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/catalog/bound_matmul.h"
#include "npuref/ops/matmul_problem.h"

namespace npuref {

// The slices of A and B that the rank's group multiplies: its own, with all of
// K.
std::optional<Slice> BoundMatMul::PartFor(size_t port, int64_t rank) const {
  if (has_backward() || port > kB) return std::nullopt;
  const bool is_a = port == kA;
  const Shape& shape = is_a ? shapes_.a : shapes_.b;
  const bool k_is_last = is_a ? !shapes_.transpose_a : shapes_.transpose_b;
  Sharding sharding = is_a ? plan_->a : plan_->b;
  sharding.tensor_map[shape.size() - (k_is_last ? 1 : 2)] = -1;
  return sharding.SliceOf(shape, rank);
}

absl::Status BoundMatMul::GiveInput(size_t port, const TensorRef& whole,
                                    const MatMulRanks& ranks, int64_t rank,
                                    RankSink sink) const {
  const auto give = [&](const Slice& slice) {
    return GiveSlice(sink, RankTensor::kInput, port, rank, whole, slice);
  };
  const Shape& shape = whole.layout.shape();
  if (port == kA) return give(plan_->a.SliceOf(shape, rank));
  if (port == kB) return give(plan_->b.SliceOf(shape, rank));
  if (port == kGrad) return give(plan_->out.SliceOf(plan_->out_shape, rank));
  const std::string_view role =
      port == kBias ? "bias" : kScaleFields[port - kFirstScale].name;
  NPUREF_ASSIGN_OR_RETURN(const Slice slice,
                          Within(role, ranks.SliceOfExtra(role, shape, rank)));
  const bool starts_the_sum = port == kBias && ranks.problem.contraction.start;
  if (!starts_the_sum || plan_->KPart(rank) == 0) return give(slice);
  // The bias enters on the first K rank only, so the others start from zeros.
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(whole.layout.type(), slice.shape));
  NPUREF_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(layout));
  std::ranges::fill(zeros.bytes(), std::byte{0});
  return sink({.role = RankTensor::kInput,
               .port = port,
               .rank = rank,
               .values = zeros.ref(),
               .offset = slice.offset});
}

absl::Status BoundMatMul::RunGroup(Inputs inputs, const MatMulRanks& ranks,
                                   const std::vector<int64_t>& members,
                                   RankSink sink) const {
  const Slice slice = plan_->partial.SliceOf(plan_->out_shape, members[0]);
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Tensor> partials,
                          ranks.Partials(members[0]));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(outputs()[kY].type(), slice.shape));
  NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(
      ranks.Result(members[0], partials, layout, result.bytes().data()));
  for (const int64_t rank : members) {
    for (size_t port = 0; port < inputs.size(); ++port) {
      if (inputs[port])
        NPUREF_RETURN_IF_ERROR(
            GiveInput(port, *inputs[port], ranks, rank, sink));
    }
    if (!partials.empty()) {
      NPUREF_RETURN_IF_ERROR(sink({.role = RankTensor::kPartial,
                                   .port = kY,
                                   .rank = rank,
                                   .values = partials[plan_->KPart(rank)].ref(),
                                   .offset = slice.offset}));
    }
    const Slice kept = plan_->out.SliceOf(plan_->out_shape, rank).Within(slice);
    NPUREF_RETURN_IF_ERROR(GiveSlice(sink, RankTensor::kOutput, kY, rank,
                                     result.ref(), kept, slice.offset));
  }
  return absl::OkStatus();
}

absl::Status BoundMatMul::RunGradient(size_t port, Inputs inputs,
                                      std::span<const int64_t> wanted,
                                      RankSink sink, ThreadPool* pool) const {
  const MatMulOptions options = OptionsWith(inputs);
  NPUREF_ASSIGN_OR_RETURN(const MatMulGradient gradient,
                          Gradient(port, inputs, options, pool));
  const Shape& shape = gradient.shape();
  const Sharding used = gradient.Used(gradient.of_b);
  const Sharding& held = gradient.of_b ? plan_->b : plan_->a;
  const auto is_wanted = [&](int64_t rank) {
    return std::ranges::binary_search(wanted, rank);
  };
  RankGroups groups = used.MirrorGroups();
  if (groups.empty()) {
    for (const int64_t rank : wanted) groups.push_back({rank});
  }
  for (const std::vector<int64_t>& group : groups) {
    if (std::ranges::none_of(group, is_wanted)) continue;
    std::vector<Tensor> locals;
    for (const int64_t rank : group) {
      NPUREF_ASSIGN_OR_RETURN(Tensor local, gradient.Local(rank));
      locals.push_back(std::move(local));
    }
    const Slice slice = used.SliceOf(shape, group[0]);
    NPUREF_ASSIGN_OR_RETURN(const Tensor sum,
                            Reduce(Refs(locals), options.reduction, pool));
    NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                            Layout::Make(outputs()[port].type(), slice.shape));
    NPUREF_ASSIGN_OR_RETURN(
        const Tensor result,
        Tensor::Copy(sum.ref(), plain, options.out_cast, pool));
    for (size_t member = 0; member < group.size(); ++member) {
      const int64_t rank = group[member];
      if (!is_wanted(rank)) continue;
      if (group.size() > 1) {
        NPUREF_RETURN_IF_ERROR(sink({.role = RankTensor::kPartial,
                                     .port = port,
                                     .rank = rank,
                                     .values = locals[member].ref(),
                                     .offset = slice.offset}));
      }
      NPUREF_RETURN_IF_ERROR(
          GiveSlice(sink, RankTensor::kOutput, port, rank, result.ref(),
                    held.SliceOf(shape, rank).Within(slice), slice.offset));
    }
  }
  return absl::OkStatus();
}

absl::Status BoundMatMul::RunRanks(Inputs inputs,
                                   std::span<const int64_t> wanted,
                                   RankSink sink, ThreadPool* pool) const {
  for (size_t port = kDa; port < outputs().size(); ++port)
    NPUREF_RETURN_IF_ERROR(RunGradient(port, inputs, wanted, sink, pool));
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      MatMulProblem::Make(*inputs[kA], *inputs[kB], OptionsWith(inputs)));
  const MatMulRanks ranks = {.problem = problem,
                             .plan = *plan_,
                             .reduction = options_.reduction,
                             .pool = pool};
  std::map<int64_t, std::vector<int64_t>> by_slice;
  for (const int64_t rank : wanted)
    by_slice[plan_->ForwardGroupOf(rank)[0] / plan_->repeats].push_back(rank);
  for (const auto& [slice, members] : by_slice)
    NPUREF_RETURN_IF_ERROR(RunGroup(inputs, ranks, members, sink));
  return absl::OkStatus();
}

}  // namespace npuref
