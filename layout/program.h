// The steps of a plan, for code in the library that runs them on buffers of its
// own.

#ifndef NPUREF_LAYOUT_PROGRAM_H_
#define NPUREF_LAYOUT_PROGRAM_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/kernels/step.h"
#include "npuref/layout/layout.h"

namespace npuref {

// What is inside a Plan: steps for RunStep, to be run in order. Nothing here
// checks buffer sizes.
struct Program {
  // As Plan::Make. Without `pad`, the padding of `dst` is left alone.
  static absl::StatusOr<Program> Make(const Layout& src, const Layout& dst,
                                      CastOptions options = {},
                                      bool pad = true);

  // Zeroes the padding of `dst`, and perhaps its elements.
  static Program Padding(const Layout& dst);

  void Run(Bytes src, std::byte* dst, ThreadPool* pool = nullptr) const;
  std::string Explain() const;

  Cast cast;
  std::vector<Step> steps;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_PROGRAM_H_
