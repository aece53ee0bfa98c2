// What the library allocates, seen by replacing the allocation functions.

#include <atomic>
#include <cstdlib>
#include <new>
#include <set>
#include <string>
#include <vector>

#include "npuref/base/buffer.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/plan.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/tensors.h"

namespace {
std::atomic<int64_t> calls = 0;
std::atomic<int64_t> buffer_bytes = 0;
}  // namespace

extern "C" void* __libc_malloc(size_t size);  // NOLINT

void* operator new(size_t size) {
  ++calls;
  if (void* memory = __libc_malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

// Beside operator new, only Buffer calls this.
extern "C" void* malloc(size_t size) noexcept {  // NOLINT
  ++calls;
  buffer_bytes += static_cast<int64_t>(size);
  return __libc_malloc(size);
}

namespace npuref {
namespace {

using enum DataType;

TEST(MemoryTest, RunningAPlanAllocatesNothing) {
  ThreadPool pool(2);
  for (const Conversion& conversion :
       {Conversion{"NCHW", "NC1HWC0"},
        {"NCHW", "FRACTAL_Z", "", {.groups = 64}},
        {"FRACTAL_NZ", "FRACTAL_Z", "NCHW", {}, kInt4}}) {
    const auto [src, dst] =
        conversion.Resolve(kFloat32, {64, 35, 17, 18}).value();
    const ByteVector in(src.byte_size());
    ByteVector out(dst.byte_size());
    int64_t before = calls;
    const Plan plan = Plan::Make(src, dst).value();
    ASSERT_GT(calls, before) << "the counter is not wired in";
    ASSERT_OK(plan.Run(in, out, &pool));  // Starts the threads.
    before = calls;
    const bool ok = plan.Run(in, out).ok() && plan.Run(in, out, &pool).ok();
    EXPECT_EQ(calls, before);
    EXPECT_TRUE(ok);
  }
}

TEST(MemoryTest, AFreedBufferIsReusedAmongSmallLastingAllocations) {
  std::set<const std::byte*> places;
  std::vector<std::string> lasting;
  for (int i = 0; i < 2000; ++i) {
    const Buffer buffer = Buffer::Allocate(50'000).value();
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0);
    places.insert(buffer.data());
    lasting.emplace_back(23 + i % 4 * 16, 'x');
  }
  EXPECT_LT(places.size(), 5);
}

TEST(MemoryTest, MatMulScratchStaysUnder64MiBWhateverTheShape) {
  for (const Shape& size : {Shape{6000, 2, 6000}, Shape{2, 2, 12'000'000},
                            Shape{2, 12'000'000, 2}, Shape{300'000, 300, 1}}) {
    const ByteVector zeros(2 * std::max(size[0], size[2]) * size[1]);
    const TensorRef a =
        TensorRef::Of({kFloat16, {size[0], size[1]}, zeros.data()}).value();
    const TensorRef b =
        TensorRef::Of({kFloat16, {size[1], size[2]}, zeros.data()}).value();
    for (const int threads : {2, 64}) {
      ThreadPool pool(threads);
      buffer_bytes = 0;
      const Tensor y =
          MatMul(a, b, {.unit = "exact", .split_k = 2, .out_type = kInt8},
                 &pool)
              .value();
      EXPECT_GT(buffer_bytes, y.layout().byte_size());
      EXPECT_LT(buffer_bytes - y.layout().byte_size(), 64 << 20)
          << y.layout().ToString();
    }
  }
}

}  // namespace
}  // namespace npuref
