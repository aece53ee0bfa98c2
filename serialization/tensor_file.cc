#include "npuref/serialization/tensor_file.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/tensor_writer.h"

namespace npuref {
namespace {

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
  return OpenFor({path}, hints);
}

absl::StatusOr<TensorFile> TensorFile::OpenFor(const ArrayPath& path,
                                               const ArrayHints& hints) {
  TensorFile file;
  NPUREF_ASSIGN_OR_RETURN(file.contents_, ReadContents(path, hints));
  return file;
}

const std::string& TensorFile::path() const { return contents_->path; }
std::string_view TensorFile::kind() const { return contents_->kind; }
bool TensorFile::checksummed() const { return contents_->checksummed; }
const FileNotes& TensorFile::notes() const { return contents_->notes; }
const Metadata& TensorFile::metadata() const { return notes().metadata; }

const std::vector<ArrayInfo>& TensorFile::arrays() const {
  return contents_->arrays;
}

absl::StatusOr<size_t> TensorFile::Find(std::string_view name) const {
  const auto found = contents_->index_of_name.find(name);
  if (found != contents_->index_of_name.end()) return found->second;
  if (!name.empty()) {
    return absl::NotFoundError(absl::StrCat(
        path(), ": no tensor ", Quoted(name), " among ", SomeNames(arrays())));
  }
  if (arrays().size() == 1) return 0;
  return Invalid(path(), ": it holds ", arrays().size(),
                 " tensors; choose one as FILE:NAME from ",
                 SomeNames(arrays()));
}

absl::StatusOr<TensorNotes> TensorFile::NotesOf(std::string_view name) const {
  NPUREF_ASSIGN_OR_RETURN(const size_t index, Find(name));
  if (!contents_->tensor_notes) return TensorNotes();
  absl::StatusOr<TensorNotes> notes = contents_->tensor_notes(index);
  NPUREF_RETURN_IF_ERROR(
      Within(path(), InTensor(arrays()[index].name, notes.status())));
  return notes;
}

absl::StatusOr<Array> TensorFile::Read(std::string_view name) const {
  NPUREF_ASSIGN_OR_RETURN(const size_t index, Find(name));
  const ArrayInfo& info = arrays()[index];
  const Payload& payload = contents_->payloads[index];
  const auto named = [&](const absl::Status& status) {
    return Within(path(), InTensor(info.name, status));
  };
  Prefault(payload.bytes);
  if (contents_->check) NPUREF_RETURN_IF_ERROR(named(contents_->check(index)));
  if (!payload.decode)
    return Array{{info.type, info.shape, payload.bytes.data()}, contents_};
  absl::StatusOr<Buffer> decoded = payload.decode(payload.bytes);
  if (!decoded.ok()) return named(decoded.status());
  const auto owner = std::make_shared<Buffer>(*std::move(decoded));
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
                          TensorFile::OpenFor(parts, hints));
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
  TensorWriter writer;
  NPUREF_RETURN_IF_ERROR(
      writer.Open(path, {arrays.begin(), arrays.end()}, {metadata}));
  for (size_t i = 0; i < arrays.size(); ++i) {
    NPUREF_ASSIGN_OR_RETURN(const Array array, make(i));
    NPUREF_RETURN_IF_ERROR(writer.Add(array.view));
  }
  return writer.Commit();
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
