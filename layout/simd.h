// The SIMD target that the kernels run on. Every target gives the same bytes,
// so choosing one is for tests and measurements.

#ifndef NPUREF_LAYOUT_SIMD_H_
#define NPUREF_LAYOUT_SIMD_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace npuref {

// The targets that this CPU runs, best first.
std::vector<std::string> SimdTargets();

// The one in use.
std::string SimdTarget();

// Switches the whole process, while no other thread is in this library. Fails
// with InvalidArgument for a name that SimdTargets() does not list.
absl::Status UseSimdTarget(std::string_view name);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_SIMD_H_
