#include "npuref/golden/manifest.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <system_error>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"

namespace npuref {
namespace {

constexpr int kManifestVersion = 1;
constexpr char kManifestFile[] = "manifest.json";
constexpr std::string_view kRoleNames[] = {"input", "output", "partial",
                                           "prefill"};

std::string ManifestPath(const std::string& folder) {
  return std::filesystem::path(folder) / kManifestFile;
}

Json ToJson(const GoldenFile& file) {
  Json json = {{"file", file.name.File()},
               {"name", file.name.name},
               {"role", kRoleNames[static_cast<int>(file.name.role)]}};
  if (!file.name.folder.empty()) json["folder"] = file.name.folder;
  if (!file.name.stem.empty()) json["stem"] = file.name.stem;
  if (!file.offset.empty()) json["offset"] = ToJson(file.offset);
  json.update(ToJson(file.layout));
  if (!file.checksum.empty()) json["xxh3"] = file.checksum;
  return json;
}

absl::StatusOr<GoldenFile> ReadFile(const JsonField& field) {
  GoldenName name = {field["name"].Text(),
                     field["role"].Take(ParseChoice<Role>(
                         "role", field["role"].Text(), kRoleNames))};
  field["folder"].Read(name.folder);
  field["stem"].Read(name.stem);
  if (!CheckTensorName(name.name).ok() || !StaysInFolder(name.File()))
    field.Fail("its file would lie outside the folder");
  const absl::StatusOr<Layout> layout = Layout::Make(
      field["dtype"].Type(), field["shape"].List(), ReadStorage(field));
  NPUREF_RETURN_IF_ERROR(field.Check(layout.status()));
  GoldenFile file = {std::move(name), *layout,
                     field["offset"] ? field["offset"].List() : Shape()};
  field["xxh3"].Read(file.checksum);
  return file;
}

}  // namespace

std::string GoldenName::File() const {
  constexpr std::string_view kEndings[] = {".bin", ".bin", ".partial.bin",
                                           ".prefill.bin"};
  return absl::StrCat(
      folder, folder.empty() ? "" : "/", IsResult() ? "output/" : "input/",
      stem.empty() ? name : stem, kEndings[static_cast<int>(role)]);
}

bool IsGoldenFolder(const std::string& path) {
  // Manifest::Read gives the error.
  if (!SettleFolder(path).ok()) return true;
  std::error_code ignored;
  return std::filesystem::exists(ManifestPath(path), ignored);
}

absl::StatusOr<Manifest> Manifest::Read(const std::string& folder) {
  NPUREF_RETURN_IF_ERROR(SettleFolder(folder));
  NPUREF_ASSIGN_OR_RETURN(const JsonField root,
                          JsonField::Load(ManifestPath(folder)));
  const JsonField version = root["npuref_manifest"];
  if (version.Integer() != kManifestVersion) {
    version.Fail(absl::StrCat("this npuref reads version ", kManifestVersion,
                              ", not ", version.Integer()));
  }
  Manifest manifest = {folder, root};
  for (const JsonField& field : root["files"].Items()) {
    NPUREF_ASSIGN_OR_RETURN(GoldenFile file, ReadFile(field));
    manifest.places.try_emplace(
        {file.name.role, file.name.name, file.name.folder},
        manifest.files.size());
    manifest.files.push_back(std::move(file));
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  return manifest;
}

const GoldenFile* Manifest::Find(std::string_view name, Role role,
                                 std::string_view subfolder) const {
  const auto found =
      places.find({role, std::string(name), std::string(subfolder)});
  return found == places.end() ? nullptr : &files[found->second];
}

std::vector<const GoldenFile*> Manifest::PartsOf(const GoldenName& name) const {
  std::vector<const GoldenFile*> parts;
  for (auto place = places.upper_bound({name.role, name.name, ""});
       place != places.end(); ++place) {
    const GoldenFile& file = files[place->second];
    if (file.name.role != name.role || file.name.name != name.name) break;
    parts.push_back(&file);
  }
  // In the manifest's order.
  std::ranges::sort(parts);
  return parts;
}

absl::StatusOr<const GoldenFile*> Manifest::Named(const std::string& name,
                                                  Role role) const {
  const std::filesystem::path path = name;
  if (const GoldenFile* file =
          Find(path.filename().string(), role, path.parent_path().string()))
    return file;
  std::vector<std::string> whole;
  for (const GoldenFile& file : files) {
    if (file.name.role == role && file.name.folder.empty())
      whole.push_back(file.name.name);
  }
  if (name.empty() && whole.size() == 1) return Find(whole[0], role);
  return absl::NotFoundError(absl::StrCat(
      folder, ": it has no ", kRoleNames[static_cast<int>(role)], " ",
      Quoted(name), "; it has [", absl::StrJoin(whole, ", "), "]"));
}

absl::StatusOr<SharedTensor> Manifest::Map(const GoldenFile& file) const {
  const std::string path = std::filesystem::path(folder) / file.name.File();
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes mapped, MapFile(path));
  SharedTensor tensor = {{file.layout, mapped.bytes}, mapped.owner};
  NPUREF_RETURN_IF_ERROR(Within(path, tensor.ref.Check()));
  return tensor;
}

absl::StatusOr<SharedTensor> Manifest::Load(const GoldenFile& file) const {
  NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, Map(file));
  Prefault(tensor.ref.bytes);
  if (file.checksum.empty() || Checksum(tensor.ref.bytes) == file.checksum)
    return tensor;
  return absl::DataLossError(
      (std::filesystem::path(folder) / file.name.File()).string() +
      ": it has changed since the golden was written: its checksum is not the "
      "manifest's");
}

GoldenWriter::GoldenWriter(OutputFolder& folder, std::string subfolder)
    : folder_(folder),
      subfolder_(std::move(subfolder)),
      header_(std::make_unique<Json>(
          Json{{"npuref_manifest", kManifestVersion}, {"npuref", kVersion}})) {}

GoldenWriter::~GoldenWriter() { Dismantle(*header_); }

std::string GoldenWriter::NameInFolder(const std::string& name) const {
  return std::filesystem::path(subfolder_) / name;
}

absl::Status GoldenWriter::Add(const GoldenName& name, const TensorRef& tensor,
                               const Shape& offset) {
  if (!hook_) return AddAsItIs(name, tensor, offset);
  GoldenName final_name = name;
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor final_tensor,
                          hook_(final_name, tensor));
  return AddAsItIs(final_name, final_tensor.ref, offset);
}

absl::Status GoldenWriter::StartExtra(const std::string& name,
                                      OutputFile& file) {
  extras_.push_back(name);
  return folder_.Start(NameInFolder(name), file);
}

absl::Status GoldenWriter::AddAsItIs(const GoldenName& name,
                                     const TensorRef& tensor,
                                     const Shape& offset) {
  files_.push_back({name, tensor.layout, offset, Checksum(tensor.bytes)});
  return folder_.Write(NameInFolder(name.File()), tensor.bytes);
}

void GoldenWriter::Announce(const GoldenName& name, const Layout& layout) {
  files_.push_back({name, layout});
}

absl::Status GoldenWriter::TakeOver(const Manifest& old, bool extend) {
  std::set<std::string> fresh(extras_.begin(), extras_.end());
  for (const GoldenFile& file : files_) fresh.insert(file.name.File());
  const auto stays = [&](const std::string& name) {
    return extend && !fresh.contains(name);
  };
  for (const JsonField& extra : old.root["extra_files"].ItemsIfAny()) {
    if (stays(extra.Text())) {
      extras_.push_back(extra.Text());
    } else {
      folder_.Retire(NameInFolder(extra.Text()));
    }
  }
  for (const GoldenFile& file : old.files) {
    if (stays(file.name.File())) {
      files_.push_back(file);
    } else if (!file.checksum.empty()) {
      folder_.Retire(NameInFolder(file.name.File()));
    }
  }
  folder_.Retire(NameInFolder(kManifestFile));
  return old.root.status();
}

absl::Status GoldenWriter::Finish(bool extend) {
  if (const std::string path = folder_.PathOf(subfolder_);
      IsGoldenFolder(path)) {
    const ReadingOldOutput no_source;
    NPUREF_ASSIGN_OR_RETURN(
        const Manifest old,
        Within("will not replace a manifest that is not a golden's",
               Manifest::Read(path)));
    const auto is_same = [&](const char* key) {
      return old.root[key].value() == header()[key];
    };
    NPUREF_RETURN_IF_ERROR(
        TakeOver(old, extend && is_same("stamp") && is_same("case_xxh3")));
  }
  if (!extras_.empty()) header()["extra_files"] = extras_;
  Json& files = header()["files"] = Json::array();
  for (const GoldenFile& file : files_) files.push_back(ToJson(file));
  return folder_.Write(NameInFolder(kManifestFile),
                       AsBytes(JsonText(header())));
}

}  // namespace npuref
