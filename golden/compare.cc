#include "npuref/golden/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/golden/element.h"
#include "npuref/golden/manifest.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

namespace fs = std::filesystem;

constexpr size_t kListed = 10;

// Calls visit(index) for each of `count` elements that does not match.
template <typename Visit>
void ForEachMismatch(DataType type, Bytes a, Bytes b, int64_t count,
                     const Visit& visit) {
  constexpr int64_t kChunk = 512;
  const DefaultFloatMode float_mode;
  const bool has_nan = IsFloat(type) && Bits(type) > 4;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    const std::byte* sides[] = {a.data() + ByteSize(type, first),
                                b.data() + ByteSize(type, first)};
    if (std::memcmp(sides[0], sides[1], ByteSize(type, size)) == 0) continue;
    float values[2][kChunk];
    for (int side = 0; side < 2 && has_nan; ++side) {
      CastElements({type, DataType::kFloat32}, sides[side], size,
                   reinterpret_cast<std::byte*>(values[side]));
    }
    for (int64_t i = 0; i < size; ++i) {
      if (has_nan && std::isnan(values[0][i]) && std::isnan(values[1][i]))
        continue;
      if (ElementBytes(type, a, first + i) != ElementBytes(type, b, first + i))
        visit(first + i);
    }
  }
}

std::string Shown(DataType type, Bytes data, int64_t index) {
  return absl::StrCat(ElementValue(type, data, index), " (",
                      ElementBits(type, data, index), ")");
}

}  // namespace

absl::StatusOr<Comparison> Compare(const TensorRef& golden, Bytes actual,
                                   ThreadPool* pool) {
  const Layout& layout = golden.layout;
  const TensorRef device = {layout, actual};
  NPUREF_RETURN_IF_ERROR(golden.Check());
  NPUREF_RETURN_IF_ERROR(device.Check());
  if (!LayoutInternals::IsWhole(layout))
    return Invalid("a window cannot be compared; copy it first");
  const DataType type = layout.type();
  Comparison result = {.elements = ElementCount(layout.shape())};
  int64_t stored = 0;
  ForEachMismatch(type, golden.bytes, actual,
                  ElementCount(layout.storage_shape()),
                  [&](int64_t) { ++stored; });
  if (stored == 0) return result;
  NPUREF_ASSIGN_OR_RETURN(const Tensor want, ToPlain(golden, type, pool));
  NPUREF_ASSIGN_OR_RETURN(const Tensor got, ToPlain(device, type, pool));
  ForEachMismatch(
      type, want.bytes(), got.bytes(), result.elements, [&](int64_t index) {
        ++result.mismatches;
        if (result.first.size() == kListed) return;
        const Shape coordinate = Unravel(index, layout.shape());
        result.first.push_back({coordinate,
                                *layout.Offset(coordinate) * Bits(type) / 8,
                                Shown(type, want.bytes(), index),
                                Shown(type, got.bytes(), index)});
      });
  result.padding_mismatches = stored - result.mismatches;
  return result;
}

absl::StatusOr<std::vector<Comparison>> CompareFolders(
    const std::string& golden, const std::string& actual, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Read(golden));
  std::error_code ignored;
  if (!fs::is_directory(actual, ignored))
    return Invalid(actual, ": is not a folder of device outputs");
  const bool by_rank =
      std::ranges::any_of(manifest.files, [&](const GoldenFile& file) {
        return !file.name.folder.empty() &&
               fs::is_directory(fs::path(actual) / file.name.folder, ignored);
      });
  std::vector<Comparison> results;
  for (const GoldenFile& file : manifest.files) {
    if (file.name.role == Role::kInput) continue;
    if (file.checksum.empty())
      return Invalid(golden, ": it has no golden for ", file.name.File());
    const std::optional<std::string> path = file.name.FindIn(actual);
    if (!path) {
      if (file.name.role == Role::kPartial ||
          by_rank == file.name.folder.empty())
        continue;
      return absl::NotFoundError(absl::StrCat(
          actual, ": it has no ", file.name.File(), ", which should be ",
          file.layout.byte_size(), " bytes of ", file.layout.ToString()));
    }
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor want, manifest.Load(file));
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes got, MapFile(*path));
    Prefault(got.bytes);
    NPUREF_ASSIGN_OR_RETURN(Comparison result,
                            Within(*path, Compare(want.ref, got.bytes, pool)));
    result.file = file.name.File();
    results.push_back(std::move(result));
  }
  if (results.empty())
    return absl::NotFoundError(
        absl::StrCat(actual, ": it has none of the outputs of ", golden));
  return results;
}

}  // namespace npuref
