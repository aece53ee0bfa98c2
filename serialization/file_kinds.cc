#include "npuref/serialization/file_kinds.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json_parser.h"
#include "npuref/serialization/wire.h"

namespace npuref {
namespace {

// In the order in which they are tried on a file's content: those with a magic
// number first.
const FileKind* const kKinds[] = {
    &kRawKind,  &kNpyKind,         &kNpzKind,  &kNprKind,
    &kDumpKind, &kSafetensorsKind, &kCkptKind, &kSafetensorsIndexKind};

std::string Extensions() {
  std::vector<std::string_view> extensions;
  for (const FileKind* kind : kKinds) {
    if (kind->encoder != nullptr) extensions.push_back(kind->extension);
  }
  return absl::StrJoin(extensions, ", ");
}

// Its protobuf starts as a strategy checkpoint's does, but goes on to a graph
// and the operator sets that it imports.
bool IsOnnx(const std::string& path, Bytes file) {
  constexpr int kGraph = 7;
  constexpr int kOperatorSets = 8;
  if (!AsText(file).starts_with('\x08')) return false;
  bool damaged = false;
  const WireMessage model(file, damaged);
  return absl::EndsWithIgnoreCase(path, ".onnx") ||
         (model.Has(kGraph) && model.Has(kOperatorSets) && !damaged);
}

const FileKind* Recognize(const std::string& path, Bytes file) {
  if (KindOfExtension(path) == &kRawKind) return &kRawKind;
  if (IsUnifiedIndex(path)) return &kSafetensorsIndexKind;
  for (const FileKind* kind : kKinds) {
    if (kind->recognize(file)) return kind;
  }
  return nullptr;
}

}  // namespace

bool IsUnifiedIndex(const std::string& path) {
  return std::filesystem::path(path).filename() == "param_name_map.json";
}

const FileKind* KindOfExtension(std::string_view path) {
  for (const FileKind* kind : kKinds) {
    if (kind->encoder != nullptr &&
        absl::EndsWithIgnoreCase(path, kind->extension))
      return kind;
  }
  return nullptr;
}

absl::StatusOr<const FileKind*> KindOfOutput(const std::string& path) {
  if (const FileKind* kind = KindOfExtension(path)) return kind;
  return Invalid(path, ": an output must end in one of ", Extensions());
}

void WarnIfUnloadable(std::string_view path, DataType type,
                      Warnings& warnings) {
  // MindSpore 2.10 writes these names too, but its loader's table lacks them.
  if (KindOfExtension(ArrayPath::OfOutput(path).file) != &kCkptKind ||
      !IsOneOf(Name(type),
               "complex64 complex128 float8_e4m3fn float8_e5m2 hifloat8"))
    return;
  std::string warning = absl::StrCat("MindSpore cannot load ", Name(type),
                                     " from a .ckpt, although npuref can");
  if (std::ranges::count(warnings, warning) == 0)
    warnings.push_back(std::move(warning));
}

bool SeemsStrategy(const std::string& path, Bytes file) {
  return Recognize(path, file) == nullptr && !IsOnnx(path, file) &&
         (AsText(file).starts_with('\x08') || SeemsJson(AsText(file)) ||
          path.ends_with(".json"));
}

absl::StatusOr<const FileKind*> KindOfInput(const std::string& path,
                                            Bytes file) {
  if (const FileKind* kind = Recognize(path, file)) return kind;
  constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
      {"version https://git-lfs",
       "this is a Git LFS pointer, not the data: run `git lfs pull`"},
      {"\xD8\x5E\x3A\x7F",
       "it is encrypted (AES-GCM): decrypt it with MindSpore"},
      {"\xD9\x5E\x3A\x7F",
       "it is encrypted (AES-CBC): decrypt it with MindSpore"},
      {"\xDA\x5E\x3A\x7F",
       "it is encrypted (SM4-CBC): decrypt it with MindSpore"},
      {"ZZZZ", "it is a nano chip's dump, a kind that is not read"},
      {"\x1F\x8B", "it is compressed with gzip: unpack it first"}};
  for (const auto& [magic, message] : kOthers) {
    if (AsText(file).starts_with(magic)) return Invalid(message);
  }
  if (IsOnnx(path, file))
    return Invalid(
        "it is an ONNX model, which is not read: save its weights as "
        ".safetensors");
  if (file.empty()) return Invalid("the file is empty");
  if (SeemsStrategy(path, file))
    return Invalid(
        "it seems to be JSON or a strategy checkpoint, and holds no tensors");
  return Invalid("its content is none of ", Extensions(),
                 " or a dump (raw data must be named .bin)");
}

namespace {

absl::StatusOr<std::shared_ptr<const FileContents>> Fill(
    const std::shared_ptr<FileContents>& contents, const ArrayHints& hints,
    const FileKind* only = nullptr) {
  const std::string& path = contents->path;
  NPUREF_ASSIGN_OR_RETURN(contents->file, MapFile(path));
  NPUREF_ASSIGN_OR_RETURN(
      const FileKind* kind,
      Within(path, KindOfInput(path, contents->file.bytes)));
  if (only != nullptr && kind != only)
    return Invalid(path, ": it is ", kind->name, ", not ", only->name);
  contents->kind = kind->name;
  NPUREF_RETURN_IF_ERROR(Within(path, kind->read(hints, *contents)));
  NPUREF_RETURN_IF_ERROR(Within(path, contents->Index()));
  return contents;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const FileContents>> ReadContents(
    const ArrayPath& path, const ArrayHints& hints) {
  return Fill(std::make_shared<FileContents>(
                  FileContents{.path = path.file, .wanted = path.name}),
              hints);
}

absl::StatusOr<std::shared_ptr<const FileContents>> ReadPart(
    const ArrayPath& path, bool ignores_crc) {
  return Fill(
      std::make_shared<FileContents>(FileContents{
          .path = path.file, .wanted = path.name, .ignores_crc = ignores_crc}),
      {}, &kSafetensorsKind);
}

}  // namespace npuref
