#include "npuref/serialization/tensor_file.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kind.h"

namespace npuref {
namespace {

// In the order in which they are tried on a file's content.
const FileKind* const kKinds[] = {&kRawKind, &kNpyKind, &kSafetensorsKind};

const FileKind* KindOfExtension(std::string_view path) {
  for (const FileKind* kind : kKinds) {
    if (absl::EndsWithIgnoreCase(path, kind->extension)) return kind;
  }
  return nullptr;
}

std::string Extensions() {
  return absl::StrJoin(kKinds, ", ",
                       [](std::string* out, const FileKind* kind) {
                         out->append(kind->extension);
                       });
}

absl::StatusOr<const FileKind*> KindOfInput(const std::string& path,
                                            Bytes file) {
  if (KindOfExtension(path) == &kRawKind) return &kRawKind;
  for (const FileKind* kind : kKinds) {
    if (kind->recognize(file)) return kind;
  }
  if (file.empty()) return Invalid("the file is empty");
  if (AsText(file).starts_with("version https://git-lfs")) {
    return Invalid(
        "this is a Git LFS pointer, not the data: run `git lfs pull`");
  }
  return Invalid("its content is none of ", Extensions(),
                 " (raw data must be named .bin)");
}

std::string SomeNames(const std::vector<ArrayInfo>& arrays) {
  constexpr size_t kShown = 4;
  const auto quoted = [](std::string* out, const ArrayInfo& info) {
    out->append(Quoted(info.name));
  };
  return absl::StrCat(
      absl::StrJoin(std::span(arrays).first(std::min(kShown, arrays.size())),
                    ", ", quoted),
      arrays.size() > kShown ? ", ..." : "");
}

ArrayPath SplitAfter(std::string_view text,
                     absl::FunctionRef<bool(std::string_view)> is_file) {
  for (size_t colon = text.find(':'); colon != std::string_view::npos;
       colon = text.find(':', colon + 1)) {
    if (is_file(text.substr(0, colon))) {
      return {std::string(text.substr(0, colon)),
              std::string(text.substr(colon + 1))};
    }
  }
  return {std::string(text)};
}

}  // namespace

absl::StatusOr<TensorFile> TensorFile::Open(const std::string& path,
                                            const ArrayHints& hints) {
  auto contents = std::make_shared<FileContents>();
  contents->path = path;
  NPUREF_ASSIGN_OR_RETURN(contents->file, MapFile(path));
  NPUREF_ASSIGN_OR_RETURN(
      const FileKind* kind,
      Within(path, KindOfInput(path, contents->file.bytes)));
  contents->kind = kind->name;
  NPUREF_RETURN_IF_ERROR(Within(path, kind->read(hints, *contents)));
  TensorFile file;
  file.contents_ = std::move(contents);
  return file;
}

std::string_view TensorFile::kind() const { return contents_->kind; }
const std::vector<ArrayInfo>& TensorFile::arrays() const {
  return contents_->arrays;
}
const Metadata& TensorFile::metadata() const { return contents_->metadata; }

absl::StatusOr<Array> TensorFile::Read(std::string_view name) const {
  const std::string& path = contents_->path;
  size_t index = 0;
  if (const auto found = contents_->index_of_name.find(name);
      found != contents_->index_of_name.end()) {
    index = found->second;
  } else if (!name.empty()) {
    return absl::NotFoundError(absl::StrCat(path, ": no tensor ", Quoted(name),
                                            " among ", SomeNames(arrays())));
  } else if (arrays().size() != 1) {
    return Invalid(path, ": it holds ", arrays().size(),
                   " tensors; choose one as FILE:NAME from ",
                   SomeNames(arrays()));
  }
  const ArrayInfo& info = arrays()[index];
  const Payload& payload = contents_->payloads[index];
  Prefault(payload.bytes);
  if (!payload.decode)
    return Array{{info.type, info.shape, payload.bytes.data()}, contents_};
  NPUREF_ASSIGN_OR_RETURN(Buffer decoded,
                          Within(path, payload.decode(payload.bytes)));
  const auto owner = std::make_shared<Buffer>(std::move(decoded));
  return Array{{info.type, info.shape, owner->data()}, owner};
}

ArrayPath ArrayPath::OfInput(std::string_view text) {
  const auto exists = [](std::string_view path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
  };
  if (exists(text)) return {std::string(text)};
  const ArrayPath path = SplitAfter(text, exists);
  // For a missing file, the error should name the file alone.
  return path.file == text ? OfOutput(text) : path;
}

ArrayPath ArrayPath::OfOutput(std::string_view text) {
  return SplitAfter(text, [](std::string_view path) {
    return KindOfExtension(path) != nullptr;
  });
}

absl::StatusOr<Array> ReadArray(std::string_view path,
                                const ArrayHints& hints) {
  const ArrayPath parts = ArrayPath::OfInput(path);
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file,
                          TensorFile::Open(parts.file, hints));
  NPUREF_ASSIGN_OR_RETURN(Array array, file.Read(parts.name));
  if (hints.type && hints.type != array.view.type) {
    return Invalid(path, ": its dtype is ", Name(array.view.type), ", not ",
                   Name(*hints.type));
  }
  return array;
}

absl::Status WriteArrays(const std::string& path,
                         std::span<const ArrayInfo> arrays,
                         absl::FunctionRef<absl::StatusOr<Array>(size_t)> make,
                         const Metadata& metadata) {
  const FileKind* kind = KindOfExtension(path);
  if (kind == nullptr)
    return Invalid(path, ": an output must end in one of ", Extensions());
  if (!kind->holds_several && arrays.size() != 1) {
    return Invalid(path, ": a ", kind->extension,
                   " file holds one tensor, not ", arrays.size(),
                   "; choose one as FILE:NAME");
  }
  for (const ArrayInfo& info : arrays)
    NPUREF_RETURN_IF_ERROR(Within(path, CheckShape(info.shape)));
  NPUREF_ASSIGN_OR_RETURN(const std::string header,
                          Within(path, kind->header(arrays, metadata)));
  OutputFile file;
  NPUREF_RETURN_IF_ERROR(file.Open(path));
  NPUREF_RETURN_IF_ERROR(file.Write(AsBytes(header)));
  for (size_t i = 0; i < arrays.size(); ++i) {
    NPUREF_ASSIGN_OR_RETURN(const Array array, make(i));
    if (array.view.type != arrays[i].type ||
        array.view.shape != arrays[i].shape) {
      return Invalid(path, ": tensor ", Quoted(arrays[i].name),
                     " is not of the type and shape announced");
    }
    NPUREF_RETURN_IF_ERROR(kind->write != nullptr
                               ? kind->write(array.view, file)
                               : file.Write(array.view.bytes()));
  }
  return file.Commit();
}

absl::Status WriteArray(std::string_view path, const TensorView& array,
                        std::string_view default_name) {
  const ArrayPath parts = ArrayPath::OfOutput(path);
  const ArrayInfo info = {
      parts.name.empty() ? std::string(default_name) : parts.name, array.type,
      array.shape};
  return WriteArrays(parts.file, {&info, 1},
                     [&](size_t) { return Array{array}; });
}

}  // namespace npuref
