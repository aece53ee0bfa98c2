// A case whose sizes can be changed. It finds out which extents of the inputs
// belong together, as the K of A, of B and of their scales do.

#ifndef NPUREF_TESTING_SIZED_CASE_H_
#define NPUREF_TESTING_SIZED_CASE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/serialization/json/json.h"
#include "npuref/testing/check_kernel.h"

namespace npuref {

struct SizeAxis {
  enum Kind : uint8_t {
    // Kernels cut it into tiles.
    kTiled,
    // Such as a batch, where a few show as much as many.
    kCount,
    // It keeps the case's own size, unless the caller lists others.
    kFixed
  };

  // The least size that it may have from `size` on, or else its largest.
  int64_t AtLeast(int64_t size) const;
  // The largest below `size`, or 0 if there is none.
  int64_t Below(int64_t size) const;
  bool Varies() const { return allowed.size() != 1; }

  // Such as "k".
  std::string name;
  Kind kind = kTiled;
  // In the case as it was given.
  int64_t own = 1;
  // Rising. If empty, it may be any multiple of `step` from `least` on.
  std::vector<int64_t> allowed;
  int64_t least = 1;
  int64_t step = 1;
};

// One for each axis.
using Sizes = Shape;

// How a run's inputs are drawn.
enum class Values : uint8_t { kExactSums, kOrdinary };

class SizedCase {
 public:
  static absl::StatusOr<SizedCase> Read(std::string_view text,
                                        const KernelOptions& options);

  const std::vector<SizeAxis>& axes() const { return axes_; }
  Sizes OwnSizes() const;
  // Whether it sums products, and whether it is a MatMul of two float matrices
  // and no more than a bias.
  bool is_product() const { return is_product_; }
  bool is_plain_matmul() const { return is_plain_matmul_; }

  Json At(const Sizes& sizes, Values values, uint64_t seed) const;
  std::map<std::string, int64_t> Named(const Sizes& sizes) const;
  // Such as "M 1, K 257, N 1".
  std::string Text(const Sizes& sizes) const;

 private:
  // One extent of an input is an axis' size divided by `per`, rounded up.
  struct Link {
    size_t input;
    int position;
    size_t axis;
    int64_t per = 1;
  };
  friend class AxisFinder;

  Json spec_;
  std::vector<SizeAxis> axes_;
  std::vector<Link> links_;
  bool is_product_ = false;
  bool is_plain_matmul_ = false;
};

}  // namespace npuref

#endif  // NPUREF_TESTING_SIZED_CASE_H_
