#include "npuref/golden/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/kernels/random.h"
#include "npuref/serialization/checksum.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

constexpr int64_t kChunk = 32 * kRandomGroup;

Range WholeRange(DataType type, int most_bits) {
  const double span = std::ldexp(
      1, type == DataType::kBool ? 1 : std::min(Bits(type), most_bits));
  return Info(type).kind == TypeKind::kSigned ? Range{-span / 2, span / 2 - 1}
                                              : Range{0, span - 1};
}

absl::Status CheckRange(DataType type, const Range& range) {
  const std::string text =
      absl::StrCat("range [", range.low, ", ", range.high, "]");
  if (!(range.low <= range.high)) return Invalid(text, " is empty");
  if (IsFloat(type)) {
    const float width =
        static_cast<float>(range.high) - static_cast<float>(range.low);
    return std::isfinite(width) ? absl::OkStatus()
                                : Invalid(text, " is too wide for float32");
  }
  const Range whole = WholeRange(type, 53);
  if (range.low != std::floor(range.low) ||
      range.high != std::floor(range.high) || range.low < whole.low ||
      range.high > whole.high || range.high - range.low >= 0x1p32) {
    return Invalid(text, " must be whole numbers that ", Name(type),
                   " holds, less than 2^32 apart");
  }
  return absl::OkStatus();
}

void FillChunk(DataType type, uint64_t key, const Range& range, int64_t first,
               int64_t count, std::byte* data) {
  uint32_t words[kChunk];
  int64_t integers[kChunk];
  std::byte nibbles[kChunk];
  std::byte* out = Bits(type) == 4 ? nibbles : data + ByteSize(type, first);
  RandomWords(key, first, RoundUp(count, kRandomGroup), words);
  if (IsFloat(type)) {
    const auto low = static_cast<float>(range.low);
    WordsToUniform(low, static_cast<float>(range.high) - low,
                   RoundUp(count, kRandomGroup), words);
    CastElements({DataType::kFloat32, type},
                 reinterpret_cast<std::byte*>(words), count, out);
  } else {
    const auto low = static_cast<int64_t>(range.low);
    const auto span = static_cast<uint64_t>(range.high - range.low) + 1;
    for (int64_t i = 0; i < count; ++i)
      integers[i] = low + static_cast<int64_t>(words[i] * span >> 32);
    CastElements({DataType::kInt64, type},
                 reinterpret_cast<std::byte*>(integers), count, out);
  }
  if (Bits(type) == 4) PackNibbles(OneRun(count), nibbles, data, first);
}

}  // namespace

uint64_t StreamKey(uint64_t seed, std::string_view name) {
  return Hash(AsBytes(name), seed);
}

absl::StatusOr<Tensor> RandomTensor(const Layout& layout, uint64_t key,
                                    std::optional<Range> range,
                                    ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  const DataType type = layout.type();
  if (Info(type).kind == TypeKind::kOpaque)
    return Invalid("there are no random values of ", Name(type),
                   "; give a file");
  if (!range)
    range = type == DataType::kFloat8E8M0 ? Range{0.25, 4}
            : IsFloat(type)               ? Range{-1, 1}
                                          : WholeRange(type, 32);
  NPUREF_RETURN_IF_ERROR(CheckRange(type, *range));
  NPUREF_ASSIGN_OR_RETURN(const Layout plain_layout,
                          Layout::Make(type, layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, Tensor::Allocate(plain_layout));
  const int64_t count = ElementCount(layout.shape());
  constexpr int64_t kTask = 64 * kChunk;
  ParallelFor(pool, CeilDiv(count, kTask), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode worker_mode;
    for (int64_t first = task * kTask;
         first < std::min(count, (task + 1) * kTask); first += kChunk) {
      FillChunk(type, key, *range, first, std::min(kChunk, count - first),
                plain.bytes().data());
    }
  });
  if (layout.storage() == plain_layout.storage()) return plain;
  return Tensor::Copy(plain.ref(), layout, {}, pool);
}

}  // namespace npuref
