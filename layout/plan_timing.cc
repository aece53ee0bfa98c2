#include "npuref/layout/plan_timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/layout/plan.h"

namespace npuref {
namespace {

// Larger than any cache.
constexpr int64_t kEvictionBytes = 256 << 20;

// Every byte is below 0x40, so that floats are finite.
absl::StatusOr<Buffer> TouchedBuffer(int64_t size) {
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size));
  std::ranges::fill(buffer.bytes(), std::byte{0x31});
  return buffer;
}

// Without `eviction`, a turn is several runs in a row, so that the cache is as
// this work leaves it. With it, the cache is emptied before a single run.
double BestOfTurn(absl::FunctionRef<void()> work, MutableBytes eviction) {
  for (size_t at = 0; at < eviction.size(); at += 64)
    eviction[at] = ~eviction[at];
  double best = INFINITY;
  for (int run = 0; run < (eviction.empty() ? 4 : 1); ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> taken =
        std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count());
  }
  return best;
}

}  // namespace

absl::StatusOr<PlanTiming> PlanTiming::Measure(const Layout& src,
                                               const Layout& dst,
                                               CastOptions cast,
                                               ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(src, dst, cast));
  const int64_t bytes = (src.byte_size() + dst.byte_size()) / 2;
  if (bytes == 0) return Invalid("an empty tensor takes no time");
  NPUREF_ASSIGN_OR_RETURN(const Buffer in,
                          TouchedBuffer(std::max(src.byte_size(), bytes)));
  NPUREF_ASSIGN_OR_RETURN(Buffer out,
                          TouchedBuffer(std::max(dst.byte_size(), bytes)));
  NPUREF_ASSIGN_OR_RETURN(Buffer eviction, TouchedBuffer(kEvictionBytes));
  absl::Status status;
  const auto run_plan = [&] {
    status.Update(plan.Run(in.bytes().first(src.byte_size()),
                           out.bytes().first(dst.byte_size()), pool));
  };
  const auto run_copy = [&] { std::memcpy(out.data(), in.data(), bytes); };
  const auto race = [&](MutableBytes evicted) {
    Seconds best = {.plan = INFINITY, .copy = INFINITY};
    for (int round = 0; round < 5; ++round) {
      best.plan = std::min(best.plan, BestOfTurn(run_plan, evicted));
      best.copy = std::min(best.copy, BestOfTurn(run_copy, evicted));
    }
    return best;
  };
  const PlanTiming timing = {
      .bytes = bytes, .warm = race({}), .cold = race(eviction.bytes())};
  NPUREF_RETURN_IF_ERROR(status);
  return timing;
}

}  // namespace npuref
