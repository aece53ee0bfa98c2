#ifndef NPUREF_VERDICT_REFERENCE_H_
#define NPUREF_VERDICT_REFERENCE_H_

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/computation.h"

namespace npuref {

// What rules compare with besides the golden: whole plain results of a
// computation that SumsFloats(). Each is made when first needed, and serves all
// the ranks.
class Reference {
 public:
  // The least and the greatest output that a correct device can give.
  struct Interval {
    Tensor low;
    Tensor high;
  };

  Reference(Computation computation, ThreadPool* pool)
      : computation_(std::move(computation)), pool_(pool) {}

  const Computation& computation() const { return computation_; }

  // The true result, as float64.
  absl::StatusOr<TensorRef> Exact();
  // The fp32 unit's.
  absl::StatusOr<TensorRef> Fp32(DataType type);
  absl::StatusOr<const Interval*> Bounds(DataType type, bool worst);

 private:
  absl::StatusOr<Tensor> RunWith(const std::string& unit, DataType type) const;

  Computation computation_;
  ThreadPool* pool_;
  std::optional<Tensor> exact_;
  std::map<DataType, Tensor> fp32_;
  std::map<std::pair<DataType, bool>, Interval> bounds_;
};

}  // namespace npuref

#endif  // NPUREF_VERDICT_REFERENCE_H_
