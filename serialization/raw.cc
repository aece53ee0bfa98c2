// A .bin file: the data and nothing else.

#include <utility>

#include "npuref/base/status.h"
#include "npuref/serialization/file_kind.h"

namespace npuref {
namespace {

absl::Status ReadRaw(const ArrayHints& hints, FileContents& contents) {
  if (!hints.type || !hints.shape)
    return Invalid("a raw file needs a dtype and a shape");
  ArrayInfo info = {Stem(contents.path), *hints.type, *hints.shape};
  NPUREF_RETURN_IF_ERROR(CheckByteSize(info, contents.file.bytes.size()));
  contents.Add(std::move(info), {contents.file.bytes});
  return absl::OkStatus();
}

}  // namespace

const FileKind kRawKind = {"raw", [](Bytes) { return false; }, ReadRaw, ".bin",
                           false, MakeEncoder<Encoder>};

}  // namespace npuref
