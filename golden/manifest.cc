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
#include "npuref/serialization/io/mapped_file.h"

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
  std::error_code ignored;
  return std::filesystem::exists(ManifestPath(path), ignored);
}

absl::StatusOr<Manifest> Manifest::Read(const std::string& folder) {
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
    manifest.files.push_back(std::move(file));
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  return manifest;
}

const GoldenFile* Manifest::Find(std::string_view name, Role role,
                                 std::string_view subfolder) const {
  const auto found = std::ranges::find_if(files, [&](const GoldenFile& file) {
    return file.name.role == role && file.name.folder == subfolder &&
           file.name.name == name;
  });
  return found == files.end() ? nullptr : &*found;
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

GoldenWriter::GoldenWriter()
    : header_(std::make_unique<Json>(
          Json{{"npuref_manifest", kManifestVersion}, {"npuref", kVersion}})) {}

GoldenWriter::~GoldenWriter() = default;

absl::Status GoldenWriter::Open(const std::string& folder,
                                const std::string& share) {
  path_ = folder;
  return folder_.Open(folder, share);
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
  return folder_.Start(name, file);
}

absl::Status GoldenWriter::AddAsItIs(const GoldenName& name,
                                     const TensorRef& tensor,
                                     const Shape& offset) {
  files_.push_back({name, tensor.layout, offset, Checksum(tensor.bytes)});
  return folder_.Write(name.File(), tensor.bytes);
}

void GoldenWriter::Announce(const GoldenName& name, const Layout& layout) {
  files_.push_back({name, layout});
}

absl::StatusOr<std::vector<std::string>> GoldenWriter::Commit(bool extend) {
  std::vector<std::string> written;
  for (const GoldenFile& file : files_) {
    if (!file.checksum.empty()) written.push_back(file.name.File());
  }
  std::set<std::string> stale;
  folder_.Lock();
  if (IsGoldenFolder(path_)) {
    NPUREF_ASSIGN_OR_RETURN(
        const Manifest old,
        Within("will not replace a manifest that is not a golden's",
               Manifest::Read(path_)));
    extend = extend && old.root["stamp"].value() == header()["stamp"] &&
             old.root["case_xxh3"].value() == header()["case_xxh3"];
    for (const JsonField& extra : old.root["extra_files"].ItemsIfAny()) {
      if (!extend) {
        stale.insert(extra.Text());
      } else if (std::ranges::count(extras_, extra.Text()) == 0) {
        extras_.push_back(extra.Text());
      }
    }
    const std::set<std::string> fresh(written.begin(), written.end());
    for (const GoldenFile& file : old.files) {
      if (!extend) {
        if (!file.checksum.empty()) stale.insert(file.name.File());
      } else if (!fresh.contains(file.name.File())) {
        files_.push_back(file);
      }
    }
  }
  if (!extras_.empty()) header()["extra_files"] = extras_;
  Json& files = header()["files"] = Json::array();
  for (const GoldenFile& file : files_) files.push_back(ToJson(file));
  NPUREF_RETURN_IF_ERROR(
      folder_.Write(kManifestFile, AsBytes(JsonText(header()))));
  NPUREF_RETURN_IF_ERROR(folder_.Commit(stale));
  return written;
}

}  // namespace npuref
