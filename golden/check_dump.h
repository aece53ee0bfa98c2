// Computes an operator again from a dump's own inputs, and judges the dump's
// output. See docs/diagnosis.md.

#ifndef NPUREF_GOLDEN_CHECK_DUMP_H_
#define NPUREF_GOLDEN_CHECK_DUMP_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/compare.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// What a dump lacks. Whatever is not given is taken from the shapes, if only
// one reading fits them.
struct CheckOptions : CompareOptions {
  // By default the start of the file's name.
  std::string op;
  std::optional<bool> transpose_a;
  std::optional<bool> transpose_b;
  // H and W; for the pads top, bottom, left and right.
  std::optional<Shape> strides;
  std::optional<Shape> dilations;
  std::optional<Shape> pads;
  // As in MatMulOptions.
  std::string unit;
  std::string precision;
  CastOptions cast;
  // A Cast from a float to an integer truncates, as the vendor's does, unless
  // this is set or `cast` has another rounding than kRint.
  bool rounding_is_stated = false;
};

// The comparison's `op` says which reading was checked.
absl::StatusOr<Comparison> CheckDump(const std::string& path,
                                     const CheckOptions& options = {},
                                     ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CHECK_DUMP_H_
