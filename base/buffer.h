// Memory for tensors, and the check of a shape that comes before allocating
// any.

#ifndef NPUREF_BASE_BUFFER_H_
#define NPUREF_BASE_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

// Fails with InvalidArgument, naming the axis and its value, if an extent is
// negative, or if the nonzero extents multiply to more than kMaxElements.
absl::Status CheckShape(const Shape& shape);

// Huge pages save most of the page faults and TLB misses of a large block.
void PreferHugePages(void* data, size_t size);

template <typename T>
void ReserveMany(std::vector<T>& items, size_t count) {
  items.reserve(count);
  PreferHugePages(items.data(), count * sizeof(T));
}

// Uninitialised memory that starts on a cache line.
class Buffer {
 public:
  Buffer() = default;

  // Fails with ResourceExhausted if the system refuses the memory.
  static absl::StatusOr<Buffer> Allocate(int64_t size);

  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }
  int64_t size() const { return static_cast<int64_t>(size_); }
  MutableBytes bytes() { return {data(), size_}; }
  Bytes bytes() const { return {data(), size_}; }

  template <typename T>
  T* as() {
    return reinterpret_cast<T*>(data());
  }
  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(data());
  }

 private:
  struct Free {
    void operator()(std::byte* /*data*/) const { std::free(block); }
    void* block;  // From malloc. The data starts within it.
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_BASE_BUFFER_H_
