#include "npuref/ops/matmul_plan.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

// With M, K, N and the repeat, this fills a device matrix.
constexpr int kMaxBatchAxes = kMaxRank - 4;

// The axis of [batch..., M, K, N] that each stored axis of an operand is.
Shape AxesOf(int rank, int all, bool is_b, bool transposed) {
  Shape axes;
  for (int axis = all - 1 - rank; axis < all - 3; ++axis) axes.push_back(axis);
  axes.push_back(is_b ? all - 2 : all - 3);
  axes.push_back(is_b ? all - 1 : all - 2);
  if (transposed) std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

struct Operands {
  explicit Operands(const MatMulShapes& shapes)
      : all(std::max(shapes.a.size(), shapes.b.size()) + 1),
        a(AxesOf(shapes.a.size(), all, false, shapes.transpose_a)),
        b(AxesOf(shapes.b.size(), all, true, shapes.transpose_b)) {}

  // B's stored axis for the same thing as A's, or -1.
  int InB(int a_axis) const {
    const auto* found = std::ranges::find(b, a[a_axis]);
    return found == b.end() ? -1 : static_cast<int>(found - b.begin());
  }

  // One value for each of [batch..., M, K, N]; where one operand has 1, the
  // other's.
  Shape Merge(const Shape& of_a, const Shape& of_b) const {
    Shape merged(all, 1);
    for (int i = 0; i < a.size(); ++i) merged[static_cast<int>(a[i])] = of_a[i];
    for (int i = 0; i < b.size(); ++i) {
      if (of_b[i] != 1) merged[static_cast<int>(b[i])] = of_b[i];
    }
    return merged;
  }

  int all;
  Shape a;
  Shape b;
};

absl::Status CheckCuts(std::string_view name, const Shape& shape,
                       const Shape& cuts, std::optional<int64_t> devices) {
  if (cuts.size() != shape.size()) {
    return Invalid(name, " has shape ", ToString(shape), " and needs ",
                   shape.size(), " cuts, not ", cuts.size());
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::string place = absl::StrCat("the cut of ", cuts[axis],
                                           " on axis ", axis, " of ", name);
    if (cuts[axis] < 1) return Invalid(place, " must be at least 1");
    if (shape[axis] % cuts[axis] != 0)
      return Invalid(place, " does not divide its size, ", shape[axis]);
    if (devices && std::has_single_bit<uint64_t>(*devices) &&
        !std::has_single_bit<uint64_t>(cuts[axis])) {
      return Invalid(place, " must be a power of two, as the ", *devices,
                     " devices are");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAgreement(const MatMulShapes& shapes, const Strategy& cuts,
                            const Operands& operands) {
  for (int i = shapes.a.size() - 1; i >= 0; --i) {
    const int j = operands.InB(i);
    const bool is_k = operands.a[i] == operands.all - 2;
    if (j < 0 || cuts.a[i] == cuts.b[j] ||
        (!is_k && (shapes.a[i] == 1 || shapes.b[j] == 1)))
      continue;
    return Invalid(is_k ? "K" : "a batch axis", " must be cut alike, but axis ",
                   i, " of A is cut in ", cuts.a[i], " and axis ", j,
                   " of B in ", cuts.b[j]);
  }
  return absl::OkStatus();
}

bool IsGathered(const MatMulShapes& shapes, const Distribution& distribution) {
  const Strategy& cuts = distribution.strategy;
  return cuts.a.size() == 2 && cuts.a == cuts.b && !shapes.transpose_a &&
         !shapes.transpose_b &&
         distribution.devices == CappedProduct(cuts.a[0], cuts.a[1]);
}

absl::Status Scatter(MatMulPlan& plan) {
  if (plan.out_shape.size() != 2)
    return Invalid("ReduceScatter needs operands with 2 axes");
  const int64_t parts = plan.partial.Cut(0) * plan.k_cut;
  if (plan.out_shape[0] % parts != 0) {
    return Invalid("ReduceScatter cuts M in ", parts,
                   ", which does not divide its size, ", plan.out_shape[0]);
  }
  if (plan.k_cut == 1) return absl::OkStatus();
  plan.forward = MatMulPlan::Forward::kReduceScatter;
  plan.out = {{parts, plan.partial.Cut(1)}, {1, 0}};
  if (plan.repeats > 1)
    plan.out = {{parts, plan.partial.Cut(1), plan.repeats}, {2, 1}};
  return absl::OkStatus();
}

absl::Status Distribute(const Distribution& distribution, MatMulPlan& plan) {
  const MatMulShapes& shapes = plan.shapes;
  const Strategy& cuts = distribution.strategy;
  NPUREF_RETURN_IF_ERROR(
      CheckCuts("A", shapes.a, cuts.a, distribution.devices));
  NPUREF_RETURN_IF_ERROR(
      CheckCuts("B", shapes.b, cuts.b, distribution.devices));
  if (IsGathered(shapes, distribution)) {
    if (distribution.reduce_scatter && cuts.a[1] != 1) {
      return Invalid(
          "on ", *distribution.devices,
          " devices it is the gathered form, which has no ReduceScatter");
    }
    plan.gathered = true;
    plan.a = plan.b = plan.partial = plan.out = {cuts.a, {1, 0}};
    return absl::OkStatus();
  }
  const Operands operands(shapes);
  NPUREF_RETURN_IF_ERROR(CheckAgreement(shapes, cuts, operands));
  Shape matrix = operands.Merge(cuts.a, cuts.b);
  int64_t used = 1;
  for (const int64_t cut : matrix) used = CappedProduct(used, cut);
  const int64_t devices =
      distribution.devices.value_or(std::min(used, kMaxDevices));
  if (devices % used != 0) {
    return Invalid("its device matrix ", ToString(matrix), " takes ", used,
                   " devices, which does not divide ", devices);
  }
  plan.k_cut = matrix[operands.all - 2];
  plan.repeats = devices / used;
  if (plan.repeats > 1) matrix.push_back(plan.repeats);
  const auto sharding = [&](const Shape& axes, const Shape* sizes) {
    Sharding result = {matrix};
    for (int i = 0; i < axes.size(); ++i) {
      result.tensor_map.push_back(sizes != nullptr && (*sizes)[i] == 1
                                      ? -1
                                      : matrix.size() - 1 - axes[i]);
    }
    return result;
  };
  plan.a = sharding(operands.a, &shapes.a);
  plan.b = sharding(operands.b, &shapes.b);
  Shape out_axes = AxesOf(operands.all - 1, operands.all, false, false);
  ++out_axes.back();
  plan.partial = plan.out = sharding(out_axes, nullptr);
  if (plan.k_cut > 1) plan.forward = MatMulPlan::Forward::kAllReduce;
  return distribution.reduce_scatter ? Scatter(plan) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Shape> MatMulShapes::Extents() const {
  for (const auto& [name, shape] : {std::pair("A", &a), std::pair("B", &b)}) {
    NPUREF_RETURN_IF_ERROR(Within(name, CheckShape(*shape)));
    if (shape->size() < 2 || shape->size() > kMaxBatchAxes + 2) {
      return Invalid(name, " has shape ", ToString(*shape),
                     ", but needs from 2 to ", kMaxBatchAxes + 2, " axes");
    }
  }
  const Operands operands(*this);
  for (int i = a.size() - 1; i >= 0; --i) {
    const int j = operands.InB(i);
    const bool is_k = operands.a[i] == operands.all - 2;
    if (j < 0 || a[i] == b[j] || (!is_k && (a[i] == 1 || b[j] == 1))) continue;
    return Invalid(is_k ? "K differs" : "batch axes do not broadcast",
                   ": axis ", i, " of A ", ToString(a), " is ", a[i],
                   ", and axis ", j, " of B ", ToString(b), " is ", b[j]);
  }
  return operands.Merge(a, b);
}

absl::StatusOr<Shape> MatMulShapes::ResultShape() const {
  NPUREF_ASSIGN_OR_RETURN(Shape shape, Extents());
  shape.erase(shape.size() - 2);
  return shape;
}

absl::StatusOr<Strategy> Strategy::Parse(std::string_view text) {
  const std::string plain =
      absl::StrReplaceAll(text, {{"[", "("}, {"]", ")"}, {" ", ""}});
  std::string_view inner = plain;
  if (absl::ConsumePrefix(&inner, "((") &&
      (absl::ConsumeSuffix(&inner, "))") ||
       absl::ConsumeSuffix(&inner, "),)"))) {
    const std::vector<std::string_view> lists = absl::StrSplit(inner, "),(");
    if (lists.size() == 2) {
      const absl::StatusOr<Shape> a = ParseList(lists[0]);
      const absl::StatusOr<Shape> b = ParseList(lists[1]);
      if (a.ok() && b.ok()) return Strategy{*a, *b};
    }
  }
  return Invalid("strategy ", Quoted(text),
                 " is not two lists of cuts, such as ((2,2),(2,1))");
}

Strategy Strategy::OfCuts(const MatMulShapes& shapes, const Shape& cuts) {
  const auto pick = [&](const Shape& axes, Shape shape) {
    for (int i = 0; i < shape.size(); ++i)
      shape[i] = shape[i] == 1 ? 1 : cuts[static_cast<int>(axes[i])];
    return shape;
  };
  const Operands operands(shapes);
  return {pick(operands.a, shapes.a), pick(operands.b, shapes.b)};
}

std::string Strategy::ToString() const {
  return absl::StrCat("((", absl::StrJoin(a, ","), "),(", absl::StrJoin(b, ","),
                      "))");
}

absl::StatusOr<MatMulPlan> MatMulPlan::Make(const MatMulShapes& shapes,
                                            const Distribution& distribution) {
  MatMulPlan plan = {shapes};
  NPUREF_ASSIGN_OR_RETURN(plan.out_shape, shapes.ResultShape());
  NPUREF_RETURN_IF_ERROR(CheckShape(plan.out_shape));
  NPUREF_RETURN_IF_ERROR(CheckDevices(distribution.devices.value_or(1)));
  if (const absl::Status status = Distribute(distribution, plan);
      !status.ok()) {
    return Within("strategy " + distribution.strategy.ToString(), status);
  }
  return plan;
}

int64_t MatMulPlan::KPart(int64_t rank) const {
  return rank / repeats / partial.Cut(out_shape.size() - 1) % k_cut;
}

RankGroups MatMulPlan::ForwardGroups() const {
  if (k_cut == 1) return {};
  return GroupsAlong(partial.dev_matrix, {partial.tensor_map.back() + 1});
}

std::vector<int64_t> MatMulPlan::ForwardGroupOf(int64_t rank) const {
  const int64_t stride = repeats * partial.Cut(out_shape.size() - 1);
  std::vector<int64_t> group(k_cut);
  for (int64_t part = 0; part < k_cut; ++part)
    group[part] = rank + (part - KPart(rank)) * stride;
  return group;
}

std::string_view Name(MatMulPlan::Forward forward) {
  constexpr std::string_view kNames[] = {"none", "AllReduce", "ReduceScatter"};
  return kNames[static_cast<int>(forward)];
}

}  // namespace npuref
