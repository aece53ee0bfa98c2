// The words of a frozen plan, for its writer and its reader: a seal, the head,
// and then each step.

#ifndef NPUREF_EMBEDDED_PLAN_WORDS_H_
#define NPUREF_EMBEDDED_PLAN_WORDS_H_

#include <cstdint>
#include <span>

#include "npuref/base/version.h"
#include "npuref/kernels/step.h"

namespace npuref {

// FNV-1a, a word at a time, of the release and the words after the seal. Steps
// are no stable format, and nothing checks where they point.
constexpr int64_t SealOf(std::span<const int64_t> words) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char letter : kVersion) hash = (hash ^ letter) * 0x100000001B3;
  for (const int64_t word : words) hash = (hash ^ word) * 0x100000001B3;
  return static_cast<int64_t>(hash);
}

struct PlanHead {
  int64_t src_bytes;
  int64_t dst_bytes;
  Cast cast;
  int64_t steps;
};

// Each calls visit(field) for every field, in the order of the words. `visit`
// may change them.
template <typename Visit>
void ForEachField(PlanHead& head, const Visit& visit) {
  [&](auto&... field) { (visit(field), ...); }(
      head.src_bytes, head.dst_bytes, head.cast.from, head.cast.to,
      head.cast.options.rounding, head.cast.options.saturate, head.steps);
}

template <typename Visit>
void ForEachField(Step& step, const Visit& visit) {
  const auto each = [&](auto&... field) { (visit(field), ...); };
  int walks = step.walks.size();
  each(step.kernel, step.src_bits, step.dst_bits, step.src_offset,
       step.dst_offset, step.pad, step.cast_first, step.staged, step.diagonal,
       step.stream, step.lookahead, step.tiles_per_task, step.clear, walks);
  for (int i = 0; i < kTileLoops; ++i)
    each(step.tile[i].extent, step.tile[i].src, step.tile[i].dst,
         step.src_order[i]);
  while (step.walks.size() < walks) step.walks.push_back({});
  for (Step::Walk& walk : step.walks)
    each(walk.loop.extent, walk.loop.src, walk.loop.dst, walk.cuts, walk.last,
         walk.fetch);
}

}  // namespace npuref

#endif  // NPUREF_EMBEDDED_PLAN_WORDS_H_
