// The host's half of the embedded profile: it makes plans for RunFrozenPlan.

#ifndef NPUREF_EMBEDDED_FREEZE_H_
#define NPUREF_EMBEDDED_FREEZE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/plan.h"

namespace npuref {

// The words are the same for every CPU.
std::vector<int64_t> Freeze(const Plan& plan);

// A C++ header with those words as the array `name`, and the sizes of its
// buffers. Fails with InvalidArgument unless `name` is an identifier, or as
// Plan::Make does.
absl::StatusOr<std::string> FrozenPlanHeader(std::string_view name,
                                             const Layout& src,
                                             const Layout& dst,
                                             CastOptions options = {});

}  // namespace npuref

#endif  // NPUREF_EMBEDDED_FREEZE_H_
