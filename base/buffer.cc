#include "npuref/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

constexpr int64_t kHugePage = 2 << 20;

}  // namespace

absl::Status CheckShape(const Shape& shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) {
      return Invalid("axis ", axis, " of shape ", ToString(shape),
                     " is negative: ", shape[axis]);
    }
    count = CappedProduct(count, std::max<int64_t>(shape[axis], 1));
  }
  if (count > kMaxElements) {
    return Invalid("shape ", ToString(shape),
                   " is too large: the limit is 2^48 elements");
  }
  return absl::OkStatus();
}

void PreferHugePages(void* data, size_t size) {
  if (std::align(kHugePage, kHugePage, data, size) != nullptr)
    madvise(data, size, MADV_HUGEPAGE);
}

absl::StatusOr<Buffer> Buffer::Allocate(int64_t size) {
  const bool huge = size >= kHugePage;
  void* data = nullptr;
  if (size < 0 || posix_memalign(&data, huge ? kHugePage : 64,
                                 std::max<int64_t>(size, 1)) != 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", size, " bytes of memory"));
  }
  PreferHugePages(data, size);
  Buffer buffer;
  buffer.data_.reset(static_cast<std::byte*>(data));
  buffer.size_ = size;
  return buffer;
}

}  // namespace npuref
