#include "npuref/layout/plan.h"

#include <functional>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/layout/program.h"

namespace npuref {

absl::StatusOr<Plan> Plan::Make(const Layout& src, const Layout& dst,
                                CastOptions options) {
  NPUREF_ASSIGN_OR_RETURN(Program program, Program::Make(src, dst, options));
  Plan plan;
  plan.program_ = std::make_shared<Program>(std::move(program));
  plan.src_bytes_ = src.byte_size();
  plan.dst_bytes_ = dst.byte_size();
  return plan;
}

absl::Status Plan::Run(Bytes src, MutableBytes dst, ThreadPool* pool) const {
  if (std::ssize(src) != src_bytes_ || std::ssize(dst) != dst_bytes_) {
    return Invalid("the plan moves ", src_bytes_, " bytes to ", dst_bytes_,
                   ", but the buffers have ", src.size(), " and ", dst.size());
  }
  const std::less<const std::byte*> before;
  if (before(src.data(), dst.data() + dst.size()) &&
      before(dst.data(), src.data() + src.size())) {
    return Invalid("the source and the destination overlap");
  }
  program_->Run(src, dst.data(), pool);
  return absl::OkStatus();
}

std::string Plan::Explain() const { return program_->Explain(); }

}  // namespace npuref
