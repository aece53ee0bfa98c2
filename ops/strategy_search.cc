#include "npuref/ops/strategy_search.h"

#include <algorithm>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/layout/layout.h"

namespace npuref {
namespace {

// Appends every way to go on from `cuts` whose product divides `devices`.
void Enumerate(const Shape& extents, const std::vector<int64_t>& divisors,
               int64_t devices, Shape cuts, std::vector<Shape>& all) {
  if (cuts.size() == extents.size()) return all.push_back(cuts);
  const int64_t extent = extents[cuts.size()];
  cuts.push_back(1);
  for (const int64_t cut : divisors) {
    if (devices % cut != 0 || extent % cut != 0 ||
        std::ssize(all) > kMaxStrategies)
      continue;
    cuts.back() = cut;
    Enumerate(extents, divisors, devices / cut, cuts, all);
  }
}

}  // namespace

absl::StatusOr<StrategyCost> StrategyCost::Of(const MatMulPlan& plan,
                                              DataType type,
                                              const Storage& storage) {
  const Shape slices[] = {plan.a.SliceOf(plan.shapes.a, 0).shape,
                          plan.b.SliceOf(plan.shapes.b, 0).shape,
                          plan.partial.SliceOf(plan.out_shape, 0).shape};
  StrategyCost cost;
  int64_t bytes[3];
  for (int i = 0; i < 3; ++i) {
    const Shape& slice = slices[i];
    bytes[i] = ByteSize(type, ElementCount(slice));
    NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                            Layout::Make(type, slice, storage));
    cost.padding += layout.byte_size() - bytes[i];
    if (i < 2)
      cost.aligned &=
          slice.back() % 16 == 0 && slice[slice.size() - 2] % 16 == 0;
  }
  cost.memory = bytes[0] + bytes[1];
  cost.forward = plan.k_cut > 1 ? bytes[2] : 0;
  cost.computation = cost.memory + cost.forward;
  int64_t b_slices = 1;
  for (int axis = 0; axis < plan.shapes.b.size(); ++axis)
    b_slices *= plan.b.Cut(axis);
  int64_t total = cost.forward + (b_slices < plan.devices() ? bytes[1] : 0);
  // This makes data parallelism win ties.
  for (int64_t* figure : {&cost.computation, &cost.forward, &total}) {
    if (plan.a.Cut(0) == plan.devices() && *figure > 1) --*figure;
  }
  cost.backward = total - cost.forward;
  if (cost.forward > 0)
    cost.forward = std::max<int64_t>(cost.forward, 2048) + 1024;
  const DefaultFloatMode float_mode;
  cost.score = static_cast<double>(cost.computation) +
               400 * static_cast<double>(cost.forward) +
               2 * static_cast<double>(cost.backward) / 5;
  return cost;
}

absl::StatusOr<std::vector<RankedStrategy>> SearchStrategies(
    const MatMulShapes& shapes, int64_t devices, DataType type,
    const Storage& storage) {
  NPUREF_ASSIGN_OR_RETURN(const Shape extents, shapes.Extents());
  NPUREF_RETURN_IF_ERROR(CheckDevices(devices));
  std::vector<int64_t> divisors;
  for (int64_t divisor = 1; divisor <= devices; ++divisor) {
    if (devices % divisor == 0) divisors.push_back(divisor);
  }
  std::vector<Shape> all;
  Enumerate(extents, divisors, devices, {}, all);
  if (std::ssize(all) > kMaxStrategies)
    return Invalid("there are more than ", kMaxStrategies,
                   " strategies; name one");
  std::vector<RankedStrategy> ranked;
  for (const Shape& cuts : all) {
    const Strategy strategy = Strategy::OfCuts(shapes, cuts);
    NPUREF_ASSIGN_OR_RETURN(const MatMulPlan plan,
                            MatMulPlan::Make(shapes, {strategy, devices}));
    NPUREF_ASSIGN_OR_RETURN(const StrategyCost cost,
                            StrategyCost::Of(plan, type, storage));
    ranked.push_back({strategy, cost});
  }
  std::ranges::stable_sort(
      ranked, {}, [](const RankedStrategy& entry) { return entry.cost.score; });
  return ranked;
}

}  // namespace npuref
