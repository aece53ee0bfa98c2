#include "npuref/golden/device_files.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/golden_judge.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

bool NumpyHas(DataType type) {
  using enum DataType;
  constexpr DataType kOthers[] = {kFloat16, kFloat32,   kFloat64,
                                  kBool,    kComplex64, kComplex128};
  return (IsInteger(type) && Bits(type) >= 8) ||
         std::ranges::count(kOthers, type) > 0;
}

// Whether an array of integers stands for the bits of another type: as a plain
// list of bytes, or because numpy has no name for that type.
bool HoldsBitsOf(const Layout& given, DataType type) {
  const bool is_bytes =
      given.type() == DataType::kUint8 && given.shape().size() == 1;
  return is_bytes || (IsInteger(given.type()) && !NumpyHas(type));
}

// The numbers of elements in the first axis, the first two axes, and so on.
std::set<int64_t> LeadingCounts(const Shape& shape) {
  std::set<int64_t> counts = {1};
  int64_t count = 1;
  for (const int64_t extent : shape) counts.insert(count *= extent);
  return counts;
}

// Whether `given` is `shape`, perhaps with neighbouring axes joined into one.
bool JoinsAxesOf(const Shape& given, const Shape& shape) {
  return ElementCount(given) == ElementCount(shape) &&
         std::ranges::includes(LeadingCounts(shape), LeadingCounts(given));
}

// A file's tensor, as the bytes that a device would hold in `layout`.
absl::StatusOr<SharedTensor> AsStored(SharedTensor file, const Layout& layout,
                                      ThreadPool* pool) {
  const Layout& given = file.ref.layout;
  const bool has_type = given.type() == layout.type();
  const bool is_bare_array = given.storage().format == "ND";
  const bool is_stored_alike = is_bare_array
                                   ? given.shape() == layout.storage_shape()
                                   : given.storage() == layout.storage();
  if (has_type && given.shape() == layout.shape() && !is_stored_alike) {
    NPUREF_ASSIGN_OR_RETURN(Tensor stored,
                            Tensor::Copy(file.ref, layout, {}, pool));
    return SharedTensor::Of(std::move(stored));
  }
  // A file of another size cannot pass, and the diagnosis may tell why it has
  // that size.
  if (given.byte_size() != layout.byte_size()) return file;
  if (!has_type && HoldsBitsOf(given, layout.type())) return file;
  if (has_type && JoinsAxesOf(given.storage_shape(), layout.storage_shape()))
    return file;
  return Invalid("it is ", given.ToString(), ", but the golden is ",
                 layout.ToString());
}

}  // namespace

std::string DeviceFileName(const GoldenName& name) {
  GoldenName own = name;
  if (name.stem.starts_with("golden"))
    own.stem = absl::StrCat("output", absl::StripPrefix(name.stem, "golden"));
  return own.File();
}

absl::StatusOr<std::optional<std::string>> FindDeviceFile(
    const GoldenName& name, const std::string& root) {
  std::set<std::string> files = {DeviceFileName(name)};
  const GoldenName by_own_name = {
      .name = name.name, .role = name.role, .folder = name.folder};
  if (by_own_name.File() != name.File()) files.insert(by_own_name.File());

  std::vector<std::string> found;
  for (const std::string& file : files) {
    const std::filesystem::path full = std::filesystem::path(root) / file;
    for (const auto& path :
         {full, full.parent_path().parent_path() / full.filename()}) {
      if (std::error_code ignored; std::filesystem::exists(path, ignored))
        found.push_back(path);
    }
  }
  if (found.empty()) return std::nullopt;
  for (size_t i = 1; i < found.size(); ++i) {
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes first, MapFile(found[0]));
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes other, MapFile(found[i]));
    if (!std::ranges::equal(first.bytes, other.bytes)) {
      return Invalid(found[0], " and ", found[i],
                     " differ, and either could be the device's: remove one");
    }
  }
  return found[0];
}

absl::StatusOr<std::vector<std::string>> FoldersWithoutGolden(
    const Manifest& manifest, const std::string& root) {
  std::set<std::string> known;
  for (const GoldenFile& file : manifest.files) {
    if (file.name.IsResult()) known.insert(file.name.folder);
  }
  std::vector<std::string> unknown;
  if (!IsFolder(root)) return unknown;
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                          ListFolder(root));
  for (const std::string& path : paths) {
    const std::string name = std::filesystem::path(path).filename();
    const bool is_part = name.starts_with("rank_") || name.starts_with("die_");
    if (is_part && !known.contains(name) && IsFolder(path))
      unknown.push_back(name);
  }
  return unknown;
}

absl::StatusOr<Comparison> CompareOutputFile(const std::string& golden,
                                             const std::string& output,
                                             const std::string& path,
                                             const CompareOptions& options,
                                             ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(GoldenJudge judge,
                          GoldenJudge::Open(golden, options, pool));
  NPUREF_ASSIGN_OR_RETURN(const GoldenFile* file,
                          judge.manifest().Named(output, Role::kOutput));
  const auto judged = [&](Bytes actual) {
    return Within(path, UnlessBlind(judge.Compare(*file, actual)));
  };
  if (absl::EndsWithIgnoreCase(path, ".bin")) {
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes raw, MapFile(path));
    return judged(raw.bytes);
  }
  NPUREF_ASSIGN_OR_RETURN(SharedTensor described, ReadTensor(path));
  NPUREF_ASSIGN_OR_RETURN(
      const SharedTensor stored,
      Within(path, AsStored(std::move(described), file->layout, pool)));
  return judged(stored.ref.bytes);
}

}  // namespace npuref
