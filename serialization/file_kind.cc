#include "npuref/serialization/file_kind.h"

#include <cstring>
#include <filesystem>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

absl::Status FileContents::Add(ArrayInfo info, Payload payload) {
  if (!index_of_name.emplace(info.name, arrays.size()).second) {
    return Invalid("tensor ", Quoted(info.name), " appears twice");
  }
  arrays.push_back(std::move(info));
  payloads.push_back(std::move(payload));
  return absl::OkStatus();
}

absl::Status CheckByteSize(const ArrayInfo& info, uint64_t bytes) {
  NPUREF_RETURN_IF_ERROR(CheckShape(info.shape));
  const int64_t needed = ByteSize(info.type, ElementCount(info.shape));
  if (std::cmp_equal(bytes, needed)) return absl::OkStatus();
  return Invalid("its data is ", bytes, " bytes, but ", Name(info.type), " ",
                 ToString(info.shape), " takes ", needed);
}

std::string Stem(const std::string& path) {
  return std::filesystem::path(path).stem();
}

uint64_t LittleEndian(Bytes bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string LittleEndian(uint64_t value, int size) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(size)};
}

}  // namespace npuref
