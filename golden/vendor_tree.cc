#include "npuref/golden/vendor_tree.h"

#include <filesystem>
#include <string>

#include "npuref/base/status.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {

absl::Status AddVendorFiles(const CaseText& text,
                            std::span<const GoldenFile> files,
                            OutputFolder& folder) {
  if (text.inputs.empty() && text.goldens.empty()) return absl::OkStatus();
  const ReadingOldOutput no_sources;
  const bool was_written_before = IsGoldenFolder(folder.PathOf(text.name));
  for (const GoldenFile& file : files) {
    const GoldenName& name = file.name;
    if (!name.folder.empty() || file.checksum.empty() ||
        name.role > Role::kOutput)
      continue;
    const auto& paths = name.role == Role::kInput ? text.inputs : text.goldens;
    const auto path = paths.find(name.name);
    if (path == paths.end()) continue;
    const absl::StatusOr<SharedBytes> old =
        MapFile(folder.PathOf(path->second));
    if (old.ok() && Checksum(old->bytes) == file.checksum) continue;
    if (was_written_before) folder.MayReplace(path->second);
    NPUREF_RETURN_IF_ERROR(folder.Copy(
        std::filesystem::path(text.name) / name.File(), path->second));
  }
  return absl::OkStatus();
}

}  // namespace npuref
