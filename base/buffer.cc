#include "npuref/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "absl/base/config.h"
#include "npuref/base/out_of_memory.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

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
  // Aligned by hand: glibc's posix_memalign needs a larger hole than it leaves
  // when freed, so with it the heap of a long job keeps growing.
  const size_t alignment = size >= kHugePage ? kHugePage : 64;
  const size_t reserved = static_cast<size_t>(size) + alignment;
  void* block = size < 0 ? nullptr : std::malloc(reserved);
  if (block == nullptr) {
    return OutOfMemory(
        absl::StrCat("cannot allocate ", size, " bytes of memory"));
  }
  void* data = block;
  size_t space = reserved;
  std::align(alignment, size, data, space);
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  ASAN_POISON_MEMORY_REGION(block, reserved);
  ASAN_UNPOISON_MEMORY_REGION(data, size);
#endif
  PreferHugePages(data, size);
  Buffer buffer;
  buffer.data_ = {static_cast<std::byte*>(data), Free{block}};
  buffer.size_ = size;
  return buffer;
}

}  // namespace npuref
