// Sums one tile of a contraction: packs its operands block by block, and calls
// the unit's kernel on each.

#ifndef NPUREF_OPS_GEMM_TILE_SUMMER_H_
#define NPUREF_OPS_GEMM_TILE_SUMMER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/kernels/gemm.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/ops/gemm/factors.h"

namespace npuref {

// The largest tile, and the blocks in which it is summed.
struct Blocking {
  // Blocks for a unit, to go with tiles of at most `rows` by `columns`.
  static Blocking For(const Contraction& contraction, int64_t rows,
                      int64_t columns);

  int64_t rows;
  int64_t columns;
  int64_t block_depth;
  int64_t block_columns;
  int64_t panel;
};

// Sums one tile at a time over a range of K, by the contraction's unit. It is
// for one thread, which holds a DefaultFloatMode.
class TileSummer {
 public:
  TileSummer(const Contraction& contraction, const Blocking& blocking,
             Rounding exact_rounding);

  int64_t ScratchBytes() const;
  absl::Status Allocate();

  // The sums are in sums(), as float64 rounded by `exact_rounding` for the
  // exact unit and as the contraction's sum_type for the others.
  absl::Status Sum(const Shape& batch, const Rect& tile, int64_t k_begin,
                   int64_t k_end, bool with_bias);

  // Makes the next sums go to the caller's rows, which must be whole panels, or
  // with null to scratch again. Not for the exact unit.
  void Redirect(std::byte* sums, int64_t pitch) {
    outside_ = sums;
    outside_pitch_ = pitch;
  }

  DataType type() const { return type_; }
  std::byte* sums() { return outside_ != nullptr ? outside_ : At(kSums); }
  // Elements from one row of sums to the next.
  int64_t pitch() const {
    return outside_ != nullptr ? outside_pitch_ : pitch_;
  }
  // Scratch for one row of a tile, which Sum overwrites.
  float* row() { return At<float>(kRow); }

 private:
  enum Part : uint8_t {
    kStart,
    kRow,
    kA,
    kPreparedA,
    kB,
    kPreparedB,
    kSums,
    kParts
  };

  template <typename T = std::byte>
  T* At(Part part) {
    return reinterpret_cast<T*>(memory_.data() + offsets_[part]);
  }

  void SetStart(const Shape& batch, const Rect& tile, bool with_bias);
  // Gives false, with the sums unfinished, at the first prepared block that
  // `admits` refuses.
  absl::StatusOr<bool> SumBy(
      const GemmKernel& kernel, const Shape& batch, const Rect& tile,
      int64_t k_begin, int64_t k_end,
      absl::FunctionRef<bool(const GemmBlock&)> admits = [](const GemmBlock&) {
        return true;
      });
  // Gives false if the factors are not small whole numbers.
  absl::StatusOr<bool> SumAsIntegers(const Shape& batch, const Rect& tile,
                                     int64_t k_begin, int64_t k_end);
  bool SettleFloat64Sums(const Rect& tile, int64_t depth);
  absl::Status FinishExact(const Shape& batch, const Rect& tile,
                           int64_t k_begin, int64_t k_end);

  const Contraction& contraction_;
  const Rounding exact_rounding_;
  const Blocking blocking_;
  const GemmKernel kernel_;
  const bool exact_;
  const DataType type_;
  const DataType packed_type_;
  const int64_t pitch_;
  // Until a tile shows that it is in vain.
  bool tries_integers_;
  FactorReader a_;
  FactorReader b_;
  int64_t offsets_[kParts + 1] = {};
  Buffer memory_;
  std::byte* outside_ = nullptr;
  int64_t outside_pitch_ = 0;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GEMM_TILE_SUMMER_H_
