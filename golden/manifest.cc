#include "npuref/golden/manifest.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/serialization/checksum.h"
#include "npuref/serialization/mapped_file.h"

namespace npuref {
namespace {

constexpr int kManifestVersion = 1;
constexpr char kManifestFile[] = "manifest.json";
constexpr std::string_view kRoleNames[] = {"input", "output", "partial"};

std::string ManifestPath(const std::string& folder) {
  return std::filesystem::path(folder) / kManifestFile;
}

Json ToJson(const GoldenFile& file) {
  Json json = {{"file", file.name.File()},
               {"name", file.name.name},
               {"role", kRoleNames[static_cast<int>(file.name.role)]}};
  if (!file.name.folder.empty()) json["folder"] = file.name.folder;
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
  return absl::StrCat(folder, folder.empty() ? "" : "/",
                      role == Role::kInput ? "input/" : "output/", name,
                      role == Role::kPartial ? ".partial.bin" : ".bin");
}

std::optional<std::string> GoldenName::FindIn(const std::string& root) const {
  const std::filesystem::path full = std::filesystem::path(root) / File();
  for (const auto& path :
       {full, full.parent_path().parent_path() / full.filename()}) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored))
      return path;
  }
  return std::nullopt;
}

absl::Status CheckTensorName(const std::string& name) {
  const auto unsafe = [](char c) {
    return c == '/' || c == '\\' || absl::ascii_iscntrl(c);
  };
  if (name.empty() || name.size() > 200 || name[0] == '.' ||
      std::ranges::any_of(name, unsafe)) {
    return Invalid(Quoted(name),
                   " cannot name a file: use 1 to 200 bytes, with no slash and "
                   "no leading dot");
  }
  return absl::OkStatus();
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

absl::StatusOr<SharedTensor> Manifest::Load(const GoldenFile& file) const {
  const std::string path = std::filesystem::path(folder) / file.name.File();
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes mapped, MapFile(path));
  SharedTensor tensor = {{file.layout, mapped.bytes}, mapped.owner};
  NPUREF_RETURN_IF_ERROR(Within(path, tensor.ref.Check()));
  Prefault(mapped.bytes);
  if (!file.checksum.empty() && Checksum(mapped.bytes) != file.checksum) {
    return absl::DataLossError(path +
                               ": it has changed since the golden was written: "
                               "its checksum is not the manifest's");
  }
  return tensor;
}

GoldenWriter::GoldenWriter()
    : header_(std::make_unique<Json>(
          Json{{"npuref_manifest", kManifestVersion}, {"npuref", kVersion}})) {}

GoldenWriter::~GoldenWriter() = default;

absl::Status GoldenWriter::Open(const std::string& folder) {
  path_ = folder;
  return folder_.Open(folder);
}

absl::Status GoldenWriter::Add(const GoldenName& name, const TensorRef& tensor,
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
    extend = extend &&
             old.root["case_xxh3"].Text() == header().value("case_xxh3", "");
    for (const GoldenFile& file : old.files) {
      if (!extend) {
        if (!file.checksum.empty()) stale.insert(file.name.File());
      } else if (std::ranges::count(written, file.name.File()) == 0) {
        files_.push_back(file);
      }
    }
  }
  Json& files = header()["files"] = Json::array();
  for (const GoldenFile& file : files_) files.push_back(ToJson(file));
  NPUREF_RETURN_IF_ERROR(
      folder_.Write(kManifestFile, AsBytes(JsonText(header()))));
  NPUREF_RETURN_IF_ERROR(folder_.Commit(stale));
  return written;
}

}  // namespace npuref
