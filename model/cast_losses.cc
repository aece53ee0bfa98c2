#include "npuref/model/cast_losses.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/kernels/tile.h"

namespace npuref {
namespace {

constexpr int64_t kLossChunk = 1024;

struct CastChain {
  DataType from;
  std::span<const DataType> types;
  PackCast options;
};

// Casts up to kLossChunk elements, of which 4-bit ones are one to a byte.
CastLosses CountByCasting(const CastChain& chain, const std::byte* items,
                          int64_t count) {
  const DefaultFloatMode float_mode;
  std::array<double, kLossChunk> before;
  std::array<double, kLossChunk> after;
  std::array<std::byte, 8 * kLossChunk> stages[2];
  CastElements({.from = chain.from, .to = DataType::kFloat64}, items, count,
               reinterpret_cast<std::byte*>(before.data()));
  DataType type = chain.from;
  for (size_t step = 0; step < chain.types.size(); ++step) {
    std::byte* out = stages[step % 2].data();
    const DataType next = chain.types[step];
    CastElements({.from = type, .to = next, .options = chain.options.To(next)},
                 items, count, out);
    items = out;
    type = next;
  }
  CastElements({.from = type, .to = DataType::kFloat64}, items, count,
               reinterpret_cast<std::byte*>(after.data()));
  CastLosses losses;
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(before[i])) continue;
    losses.overflowed += std::isfinite(after[i]) ? 0 : 1;
    losses.flushed += before[i] != 0 && after[i] == 0 ? 1 : 0;
  }
  return losses;
}

// Adds up count(first, size) over chunks of the elements.
template <typename Count>
CastLosses SumOverChunks(int64_t elements, ThreadPool* pool, Count count) {
  constexpr int64_t kTask = 256 * kLossChunk;
  std::vector<CastLosses> by_task(CeilDiv(elements, kTask));
  ParallelFor(pool, std::ssize(by_task), [&](int64_t task, int /*worker*/) {
    LeaveIfStopped();
    const int64_t end = std::min(elements, (task + 1) * kTask);
    CastLosses sum;
    for (int64_t first = task * kTask; first < end; first += kLossChunk)
      sum += count(first, std::min(kLossChunk, end - first));
    by_task[task] = sum;
  });
  CastLosses total;
  for (const CastLosses& losses : by_task) total += losses;
  return total;
}

// The codes of a float type with one sign that a cast loses. They are the
// smallest and the largest magnitudes, since rounding keeps the order.
template <typename Word>
struct LostCodes {
  static LostCodes Of(const CastChain& chain, Word sign, Word infinity) {
    // The first magnitude for which is_past() holds.
    const auto search = [&](bool (*is_past)(CastLosses)) {
      Word low = 1;
      for (Word high = infinity; low < high;) {
        const Word middle = low + (high - low) / 2;
        const Word code = sign | middle;
        if (is_past(CountByCasting(
                chain, reinterpret_cast<const std::byte*>(&code), 1))) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      return low;
    };
    const Word first_kept =
        search([](CastLosses one) { return one.flushed == 0; });
    const Word first_too_large =
        search([](CastLosses one) { return one.overflowed == 1; });
    return {.first_flushed = static_cast<Word>(sign | 1),
            .flushed = static_cast<Word>(first_kept - 1),
            .first_overflowed = static_cast<Word>(sign | first_too_large),
            .overflowed = static_cast<Word>(infinity - first_too_large)};
  }

  // Two runs of codes, each with its length.
  Word first_flushed;
  Word flushed;
  Word first_overflowed;
  Word overflowed;
};

// For a type of IEEE's form. It is several times as fast as casting.
template <typename Word>
CastLosses CountByCodes(const CastChain& chain, const TensorView& values,
                        Word infinity, ThreadPool* pool) {
  const auto plus = LostCodes<Word>::Of(chain, 0, infinity);
  const auto minus =
      LostCodes<Word>::Of(chain, Word{1} << (8 * sizeof(Word) - 1), infinity);
  if ((plus.flushed | plus.overflowed | minus.flushed | minus.overflowed) == 0)
    return {};
  return SumOverChunks(
      ElementCount(values.shape), pool,
      [=, data = values.data](int64_t first, int64_t count) {
        Word overflowed = 0;
        Word flushed = 0;
        for (int64_t i = first; i < first + count; ++i) {
          Word code = 0;
          std::memcpy(&code, data + i * sizeof(Word), sizeof(Word));
          const auto is_in = [code](Word start, Word length) {
            return static_cast<Word>(static_cast<Word>(code - start) < length);
          };
          overflowed += is_in(plus.first_overflowed, plus.overflowed) |
                        is_in(minus.first_overflowed, minus.overflowed);
          flushed += is_in(plus.first_flushed, plus.flushed) |
                     is_in(minus.first_flushed, minus.flushed);
        }
        return CastLosses{.overflowed = overflowed, .flushed = flushed};
      });
}

// For a type of 8 bits or fewer.
bool LosesAnyCode(const CastChain& chain) {
  std::array<uint8_t, 256> codes;
  std::iota(codes.begin(), codes.end(), 0);
  const CastLosses losses =
      CountByCasting(chain, reinterpret_cast<const std::byte*>(codes.data()),
                     1 << Bits(chain.from));
  return losses.overflowed + losses.flushed > 0;
}

}  // namespace

CastLosses CountCastLosses(const TensorView& values,
                           std::span<const DataType> types, PackCast options,
                           ThreadPool* pool) {
  using enum DataType;
  const CastChain chain = {
      .from = values.type, .types = types, .options = options};
  if (Bits(values.type) <= 8 && !LosesAnyCode(chain)) return {};
  // Integers wrap, and float8_e8m0 has no 0.
  const bool keeps_order =
      types.size() == 1 && IsFloat(types[0]) && types[0] != kFloat8E8M0;
  if (keeps_order && values.type == kFloat16)
    return CountByCodes<uint16_t>(chain, values, 0x7C00, pool);
  if (keeps_order && values.type == kBFloat16)
    return CountByCodes<uint16_t>(chain, values, 0x7F80, pool);
  if (keeps_order && values.type == kFloat32)
    return CountByCodes<uint32_t>(chain, values, 0x7F800000, pool);
  return SumOverChunks(
      ElementCount(values.shape), pool, [&](int64_t first, int64_t count) {
        if (Bits(values.type) > 4)
          return CountByCasting(
              chain, values.data + ByteSize(values.type, first), count);
        std::array<std::byte, kLossChunk> items;
        UnpackNibbles(OneRun(count), values.data, first, items.data());
        return CountByCasting(chain, items.data(), count);
      });
}

}  // namespace npuref
