#include "npuref/serialization/file_kind.h"

#include <cstring>
#include <filesystem>
#include <utility>

#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

void FileContents::Reserve(size_t count) {
  ReserveMany(arrays, count);
  ReserveMany(payloads, count);
}

void FileContents::Add(ArrayInfo info, Payload payload) {
  arrays.push_back(std::move(info));
  payloads.push_back(std::move(payload));
}

absl::Status FileContents::Index() {
  index_of_name.reserve(arrays.size());
  for (const ArrayInfo& info : arrays) {
    if (!index_of_name.emplace(info.name, index_of_name.size()).second)
      return Invalid("tensor ", Quoted(info.name), " appears twice");
  }
  return absl::OkStatus();
}

absl::Status FileContents::FaultIn(std::string_view name,
                                   const absl::Status& status) const {
  return wanted.empty() || wanted == name ? InTensor(name, status)
                                          : absl::OkStatus();
}

absl::Status CheckByteSize(const ArrayInfo& info, uint64_t bytes) {
  NPUREF_RETURN_IF_ERROR(CheckShape(info.shape));
  const int64_t needed = ByteSize(info.type, ElementCount(info.shape));
  if (std::cmp_equal(bytes, needed)) return absl::OkStatus();
  return Invalid("its data is ", bytes, " bytes, but ", Name(info.type), " ",
                 ToString(info.shape), " takes ", needed);
}

absl::Status InTensor(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within("tensor " + Quoted(name), status);
}

Shape UnpairedShape(Shape bytes) {
  if (bytes.empty()) bytes = {1};
  bytes.back() *= 2;
  return bytes;
}

absl::StatusOr<Shape> PairedShape(const ArrayInfo& info) {
  Shape shape = info.shape;
  if (Bits(info.type) != 4) return shape;
  if (shape.empty() || shape.back() % 2 != 0) {
    return Invalid("this kind of file holds ", Name(info.type),
                   " only with an even last axis, not as ", ToString(shape));
  }
  shape.back() /= 2;
  return shape;
}

std::string Stem(const std::string& path) {
  return std::filesystem::path(path).stem();
}

uint64_t LittleEndian(Bytes bytes) {
  uint64_t value = 0;
  if (!bytes.empty()) std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::string LittleEndian(uint64_t value, int size) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(size)};
}

}  // namespace npuref
