// Times a plan on this machine, beside memcpy of as many bytes.

#ifndef NPUREF_LAYOUT_PLAN_TIMING_H_
#define NPUREF_LAYOUT_PLAN_TIMING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"

namespace npuref {

struct PlanTiming {
  // The best of several runs, taken in turns.
  struct Seconds {
    double plan;
    double copy;
  };

  static absl::StatusOr<PlanTiming> Measure(const Layout& src,
                                            const Layout& dst, CastOptions cast,
                                            ThreadPool* pool);

  // What memcpy copies: the mean of the source's and the destination's size.
  int64_t bytes;
  // With the cache as the same work leaves it, and with an emptied one.
  Seconds warm;
  Seconds cold;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_PLAN_TIMING_H_
