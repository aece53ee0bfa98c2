#include "npuref/model/part_comparison.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

bool IsOpaque(DataType type) { return Info(type).kind == TypeKind::kOpaque; }

// The bytes of MX scales go by either name.
bool IsScaleByte(DataType type) {
  return type == DataType::kUint8 || type == DataType::kFloat8E8M0;
}

}  // namespace

std::optional<Layout> SavedLayout(const Layout& saved, const Layout& packed) {
  const DataType type = IsScaleByte(saved.type()) && IsScaleByte(packed.type())
                            ? packed.type()
                            : saved.type();
  if (type != packed.type() && (IsOpaque(type) || IsOpaque(packed.type())))
    return std::nullopt;
  const bool is_logical = saved.shape() == packed.shape();
  if (!is_logical && saved.storage().format != "ND") return std::nullopt;
  const absl::StatusOr<Layout> layout = Layout::Make(
      type, packed.shape(), is_logical ? saved.storage() : packed.storage());
  if (!layout.ok() || layout->storage_shape() != saved.storage_shape())
    return std::nullopt;
  return *layout;
}

DataType TypeToCompareIn(DataType packed, DataType saved) {
  if (packed == saved || IsFloat(saved)) return saved;
  return IsFloat(packed) ? DataType::kFloat64 : DataType::kInt64;
}

absl::StatusOr<Tensor> ValuesAt(const TensorRef& tensor, const Slice& place,
                                DataType type, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(tensor, place));
  NPUREF_ASSIGN_OR_RETURN(Tensor values, ToPlain(window, type, pool));
  if (Bits(type) > 4) return values;
  return ToPlain(values.ref(), DataType::kFloat16, pool);
}

std::string DescribeDifference(const Tensor& wanted, const Tensor& found,
                               const Shape& corner) {
  constexpr int64_t kChunk = 1024;
  const DefaultFloatMode float_mode;
  const DataType type = wanted.layout().type();
  const Shape& shape = wanted.layout().shape();
  const int64_t size = ItemSize(type);
  const int64_t elements = ElementCount(shape);
  int64_t differences = 0;
  int64_t first = 0;
  for (int64_t start = 0; start < elements; start += kChunk) {
    const int64_t count = std::min(kChunk, elements - start);
    const Bytes sides[] = {wanted.bytes().subspan(start * size, count * size),
                           found.bytes().subspan(start * size, count * size)};
    if (AsText(sides[0]) == AsText(sides[1])) continue;
    LeaveIfStopped();
    float numbers[2][kChunk] = {};
    for (int side = 0; side < 2 && IsFloat(type); ++side)
      CastElements({.from = type, .to = DataType::kFloat32}, sides[side].data(),
                   count, reinterpret_cast<std::byte*>(numbers[side]));
    for (int64_t i = 0; i < count; ++i) {
      const bool is_same = AsText(sides[0].subspan(i * size, size)) ==
                           AsText(sides[1].subspan(i * size, size));
      if (is_same || (std::isnan(numbers[0][i]) && std::isnan(numbers[1][i])))
        continue;
      if (differences++ == 0) first = start + i;
    }
  }
  if (differences == 0) return "";
  Shape coordinate = Unravel(first, shape);
  for (int axis = 0; axis < shape.size(); ++axis)
    coordinate[axis] += corner[axis];
  return absl::StrCat(differences, " of ", elements,
                      " values differ, the first at ", ToString(coordinate));
}

}  // namespace npuref
