#include "npuref/golden/vendor_tree.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

class VendorTree {
 public:
  VendorTree(const CaseText& text, std::span<const GoldenFile> files,
             OutputFolder& folder)
      : text_(text),
        files_(files),
        folder_(folder),
        was_written_before_(IsGoldenFolder(folder.PathOf(text.name))) {}

  absl::Status AddMsopstFiles() {
    for (const auto& [role, paths] :
         {std::pair(Role::kInput, &text_.inputs),
          std::pair(Role::kOutput, &text_.goldens)}) {
      for (const auto& [tensor, path] : *paths) {
        if (const GoldenFile* file = Find(tensor, role))
          NPUREF_RETURN_IF_ERROR(Copy(*file, path));
      }
    }
    return absl::OkStatus();
  }

  // TTK wants nothing else in a case's folder, so the files of an earlier run
  // go.
  absl::Status AddReplayFiles() {
    const std::string subfolder = absl::StrCat("ttk/", text_.name, "/");
    for (const ReplayFile& replay : text_.replay)
      NPUREF_RETURN_IF_ERROR(AddReplayFile(subfolder, replay));
    if (!was_written_before_) return absl::OkStatus();
    for (const std::string& path : ListFolder(folder_.PathOf(subfolder))
                                       .value_or(std::vector<std::string>())) {
      const std::string name = std::filesystem::path(path).filename();
      const bool is_ours =
          name.ends_with(".bin") &&
          (name.starts_with("input_") || name.starts_with("golden_") ||
           name.starts_with("scalar_"));
      if (is_ours && !current_.contains(subfolder + name))
        folder_.Retire(subfolder + name);
    }
    return absl::OkStatus();
  }

 private:
  // Null unless the golden has that whole tensor's data.
  const GoldenFile* Find(const std::string& tensor, Role role) const {
    const auto found =
        std::ranges::find_if(files_, [&](const GoldenFile& file) {
          return file.name.name == tensor && file.name.role == role &&
                 file.name.folder.empty() && !file.checksum.empty();
        });
    return found == files_.end() ? nullptr : &*found;
  }

  // Whether the file must be written, because it does not have this checksum
  // yet.
  bool Claim(const std::string& path, const std::string& checksum) {
    current_.insert(path);
    if (was_written_before_) folder_.MayReplace(path);
    const absl::StatusOr<SharedBytes> old = MapFile(folder_.PathOf(path));
    return !old.ok() || Checksum(old->bytes) != checksum;
  }

  absl::Status Copy(const GoldenFile& file, const std::string& path) {
    if (!Claim(path, file.checksum)) return absl::OkStatus();
    return folder_.Copy(std::filesystem::path(text_.name) / file.name.File(),
                        path);
  }

  absl::Status AddReplayFile(const std::string& subfolder,
                             const ReplayFile& replay) {
    const bool is_golden = replay.stem.starts_with("golden");
    const GoldenFile* file =
        Find(replay.tensor, is_golden ? Role::kOutput : Role::kInput);
    if (file == nullptr) {
      const std::string path =
          absl::StrCat(subfolder, replay.stem, "_",
                       replay.scalar ? replay.word_type : "none", ".bin");
      const std::string bytes = replay.scalar.value_or("");
      return Claim(path, Checksum(AsBytes(bytes)))
                 ? folder_.Write(path, AsBytes(bytes))
                 : absl::OkStatus();
    }
    std::string path =
        absl::StrCat(subfolder, replay.stem, "_",
                     replay.word_type.empty() ? Name(file->layout.type())
                                              : replay.word_type);
    Shape shape = file->layout.storage_shape();
    // A word holds eight 4-bit elements.
    if (!replay.word_type.empty() && !shape.empty()) shape.back() /= 8;
    if (is_golden)
      absl::StrAppend(&path, "__shape_",
                      shape.empty() ? "scalar" : absl::StrJoin(shape, "x"));
    return Copy(*file, path + ".bin");
  }

  const CaseText& text_;
  const std::span<const GoldenFile> files_;
  OutputFolder& folder_;
  const bool was_written_before_;
  std::set<std::string> current_;
};

}  // namespace

absl::Status AddVendorFiles(const CaseText& text, GoldenTree tree,
                            std::span<const GoldenFile> files,
                            OutputFolder& folder) {
  const bool is_for_ttk = tree == GoldenTree::kTtk;
  if (is_for_ttk && text.replay.empty())
    return Invalid("--tree ttk is for the cases of a TTK or an ATK file");
  if (!is_for_ttk && text.inputs.empty() && text.goldens.empty())
    return absl::OkStatus();
  const ReadingOldOutput no_sources;
  VendorTree vendors(text, files, folder);
  return is_for_ttk ? vendors.AddReplayFiles() : vendors.AddMsopstFiles();
}

}  // namespace npuref
