#include "npuref/embedded/frozen_plan.h"

#include <functional>

#include "npuref/embedded/plan_words.h"

namespace npuref {

const char* RunFrozenPlan(std::span<const int64_t> plan, Bytes src,
                          MutableBytes dst, StepScratch& scratch) {
  if (plan.empty() || plan[0] != SealOf(plan.subspan(1)))
    return "the plan is damaged, or was frozen by another release";
  const int64_t* next = plan.data() + 1;
  const auto read = [&]<typename T>(T& field) {
    field = static_cast<T>(*next++);
  };
  PlanHead head = {};
  ForEachField(head, read);
  if (std::ssize(src) != head.src_bytes)
    return "the source is not of the plan's size";
  if (std::ssize(dst) != head.dst_bytes)
    return "the destination is not of the plan's size";
  const std::less<const std::byte*> before;
  if (before(src.data(), dst.data() + dst.size()) &&
      before(dst.data(), src.data() + src.size()))
    return "the source and the destination overlap";
  for (int64_t i = 0; i < head.steps; ++i) {
    Step step;
    ForEachField(step, read);
    RunStep(step, head.cast, 0, step.TaskCount(), src, dst.data(), scratch);
  }
  return nullptr;
}

}  // namespace npuref
