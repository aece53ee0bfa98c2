#include "npuref/kernels/gemm_whole_numbers.h"

#include <cstring>

#include "npuref/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_whole_numbers.cc"
#include "hwy/foreach_target.h"  // Must precede highway.h.

#include "hwy/highway.h"
#include "npuref/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace npuref::HWY_NAMESPACE {
namespace {

// Gives the largest size of the values, or -1 if int8 does not hold them all.
int32_t NarrowAll(const float* values, int64_t count, int8_t* narrow) {
  const hn::ScalableTag<float> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  const hn::Rebind<int8_t, decltype(floats)> bytes;
  auto largest = hn::Zero(integers);
  auto differences = hn::Zero(integers);
  const auto narrowed = [&](auto value) HWY_ATTR {
    // Adding this rounds to a whole number, and leaves it in the low bits.
    const auto shift = hn::Set(floats, 0x1.8p23F);
    const auto shifted = hn::Add(value, shift);
    const auto fraction = hn::Sub(hn::Sub(shifted, shift), value);
    differences = hn::Or(differences, hn::BitCast(integers, fraction));
    largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(value)));
    return hn::DemoteTo(bytes, hn::Sub(hn::BitCast(integers, shifted),
                                       hn::BitCast(integers, shift)));
  };
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes)
    hn::StoreU(narrowed(hn::LoadU(floats, values + i)), bytes, narrow + i);
  if (i < count)
    hn::StoreN(narrowed(hn::LoadN(floats, values + i, count - i)), bytes,
               narrow + i, count - i);
  const auto size = hwy::BitCastScalar<float>(hn::ReduceMax(integers, largest));
  const bool are_whole =
      hn::AllTrue(integers, hn::Eq(differences, hn::Zero(integers)));
  return are_whole && size <= 127 ? static_cast<int32_t>(size) : -1;
}

}  // namespace
}  // namespace npuref::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace npuref {

HWY_EXPORT(NarrowAll);

namespace {

// An operand's prepared scratch has the result of NarrowAll in a line of its
// own, then the int8 values, and then what the int32 unit prepares from those.
struct NarrowOperand {
  NarrowOperand(std::byte* scratch, int64_t count)
      : largest(reinterpret_cast<int32_t*>(scratch)),
        values(scratch + 64),
        prepared(values + RoundUp(count, 64)) {}

  void Fill(const std::byte* floats, int64_t count) const {
    *largest = HWY_DYNAMIC_DISPATCH(NarrowAll)(
        reinterpret_cast<const float*>(floats), count,
        reinterpret_cast<int8_t*>(values));
  }

  int32_t* largest;
  std::byte* values;
  std::byte* prepared;
};

NarrowOperand NarrowA(const GemmBlock& block) {
  return {block.a_prepared, block.m * block.a_pitch};
}
NarrowOperand NarrowB(const GemmBlock& block) {
  return {block.b_prepared, block.n * block.k};
}

// The block as the int32 unit sees it.
GemmBlock Narrowed(const GemmBlock& block) {
  GemmBlock narrowed = block;
  narrowed.a = NarrowA(block).values;
  narrowed.a_prepared = NarrowA(block).prepared;
  narrowed.b = NarrowB(block).values;
  narrowed.b_prepared = NarrowB(block).prepared;
  return narrowed;
}

}  // namespace

GemmKernel WholeNumberKernel() {
  return {.prepare_a =
              [](const Arithmetic& arithmetic, const GemmBlock& block) {
                NarrowA(block).Fill(block.a, block.m * block.a_pitch);
                Int32Kernel().prepare_a(arithmetic, Narrowed(block));
              },
          .prepare_b =
              [](const Arithmetic& arithmetic, const GemmBlock& block) {
                NarrowB(block).Fill(block.b, block.n * block.k);
                Int32Kernel().prepare_b(arithmetic, Narrowed(block));
              },
          .multiply =
              [](const Arithmetic& arithmetic, const GemmBlock& block) {
                Int32Kernel().multiply(arithmetic, Narrowed(block));
              },
          // A byte for each value, two for the int32 unit, and one to spare for
          // the two gaps.
          .prepared_width = 4};
}

std::optional<int32_t> LargestProduct(const GemmBlock& block) {
  const int32_t a = *NarrowA(block).largest;
  const int32_t b = *NarrowB(block).largest;
  if (a < 0 || b < 0) return std::nullopt;
  return a * b;
}

}  // namespace npuref
#endif
