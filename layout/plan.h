// Changes a tensor's storage format, and perhaps its type, in one pass over
// memory.

#ifndef NPUREF_LAYOUT_PLAN_H_
#define NPUREF_LAYOUT_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/layout.h"

namespace npuref {

struct Program;

// Moves a tensor from one layout to another in one pass over memory, casting on
// the way if their types differ. Make it once and run it often, from any
// thread.
class Plan {
 public:
  // The padding of `dst` is written as zeros, unless `dst` is a smaller window:
  // then nothing outside it changes. The padding of `src` is ignored. Fails
  // with InvalidArgument if the shapes differ or the cast has no meaning.
  static absl::StatusOr<Plan> Make(const Layout& src, const Layout& dst,
                                   CastOptions options = {});

  // Allocates nothing. Fails with InvalidArgument, and writes nothing, unless
  // each buffer has its layout's byte_size() and the two do not overlap.
  absl::Status Run(Bytes src, MutableBytes dst,
                   ThreadPool* pool = nullptr) const;

  int64_t src_bytes() const { return src_bytes_; }
  int64_t dst_bytes() const { return dst_bytes_; }

  // Each step with its kernel and loops, for people to read.
  std::string Explain() const;

  // The plain data that the embedded core runs.
  const Program& program() const { return *program_; }

 private:
  friend struct StridedLayout;
  Plan() = default;

  std::shared_ptr<const Program> program_;
  int64_t src_bytes_ = 0;
  int64_t dst_bytes_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_PLAN_H_
