#include "npuref/golden/values/random_tensor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/kernels/random.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/views.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"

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

// Writes the values of `count` indices from `first` on, to element `place` of
// `data`.
void FillChunk(DataType type, uint64_t key, const Range& range, int64_t first,
               int64_t count, std::byte* data, int64_t place) {
  uint32_t groups[kChunk + kRandomGroup];
  const int64_t skipped = first % kRandomGroup;
  const int64_t drawn = RoundUp(skipped + count, kRandomGroup);
  uint32_t* words = groups + skipped;
  int64_t integers[kChunk];
  std::byte nibbles[kChunk];
  std::byte* out = Bits(type) == 4 ? nibbles : data + ByteSize(type, place);
  RandomWords(key, first - skipped, drawn, groups);
  if (IsFloat(type)) {
    const auto low = static_cast<float>(range.low);
    WordsToUniform(low, static_cast<float>(range.high) - low, drawn, groups);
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
  if (Bits(type) == 4) PackNibbles(OneRun(count), nibbles, data, place);
}

// How many indices of axis 0 to make and lay out at a time, so that they stay
// in the cache. 0 if the tensor is better made at once.
int64_t BandRows(const Layout& layout) {
  constexpr int64_t kBandBytes = 1 << 19;
  if (IsRowMajor(layout) || Bits(layout.type()) == 4 ||
      layout.byte_size() < 16 * kBandBytes || layout.shape().size() < 2)
    return 0;
  const int64_t rows =
      RoundUp(CeilDiv(layout.shape()[0] * kBandBytes, layout.byte_size()), 32);
  return 4 * rows <= layout.shape()[0] ? rows : 0;
}

absl::StatusOr<Tensor> InBands(const Layout& layout, uint64_t key,
                               const Range& range, ThreadPool* pool) {
  const Shape& shape = layout.shape();
  const int64_t rows = BandRows(layout);
  NPUREF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(TryParallelFor(
      pool, CeilDiv(shape[0], rows),
      [&](int64_t band, int /*worker*/) -> absl::Status {
        Slice slice = Slice::All(shape);
        slice.offset[0] = band * rows;
        slice.shape[0] = std::min(rows, shape[0] - band * rows);
        // Its values are one run of the whole tensor's.
        const int64_t count = ElementCount(slice.shape);
        NPUREF_ASSIGN_OR_RETURN(const Layout run,
                                Layout::Make(layout.type(), {count}));
        NPUREF_ASSIGN_OR_RETURN(
            const Tensor values,
            RandomTensor(run, key, range, nullptr, Shape{ElementCount(shape)},
                         {Ravel(slice.offset, shape)}));
        NPUREF_ASSIGN_OR_RETURN(
            const TensorRef part,
            TensorRef::Of({layout.type(), slice.shape, values.bytes().data()}));
        return tensor.Paste(part, slice.offset);
      }));
  return tensor;
}

}  // namespace

uint64_t StreamKey(uint64_t seed, std::string_view name) {
  return Hash(AsBytes(name), seed);
}

absl::StatusOr<Tensor> RandomTensor(const Layout& layout, uint64_t key,
                                    std::optional<Range> range,
                                    ThreadPool* pool,
                                    const std::optional<Shape>& whole,
                                    const Shape& offset) {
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
  if (!whole && BandRows(layout) > 0) return InBands(layout, key, *range, pool);
  NPUREF_ASSIGN_OR_RETURN(const Layout plain_layout,
                          Layout::Make(type, layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, Tensor::Allocate(plain_layout));
  const int64_t count = ElementCount(layout.shape());
  if (count == 0) return Tensor::Allocate(layout);
  // Runs of consecutive indices: the whole tensor, or each row of a part.
  const int64_t run = whole ? layout.shape().back() : count;
  constexpr int64_t kTask = 64 * kChunk;
  const int64_t tasks_per_run = CeilDiv(run, kTask);
  const bool share_bytes = Bits(type) == 4 && whole && run % 2 != 0;
  ParallelFor(
      share_bytes ? nullptr : pool, count / run * tasks_per_run,
      [&](int64_t task, int /*worker*/) {
        const DefaultFloatMode worker_mode;
        const int64_t place = task / tasks_per_run * run;
        const int64_t first =
            whole ? Ravel(Unravel(place, layout.shape()), *whole) +
                        Ravel(offset, *whole)
                  : 0;
        const int64_t begin = task % tasks_per_run * kTask;
        for (int64_t i = begin; i < std::min(run, begin + kTask); i += kChunk) {
          FillChunk(type, key, *range, first + i, std::min(kChunk, run - i),
                    plain.bytes().data(), place + i);
        }
      });
  if (layout.storage() == plain_layout.storage()) return plain;
  return Tensor::Copy(plain.ref(), layout, {}, pool);
}

}  // namespace npuref
