#include "npuref/serialization/npr_reader.h"

#include <cstring>
#include <iterator>

#include "npuref/base/data_type.h"

// The library's object file would bring in malloc.
#define XXH_INLINE_ALL
#include "xxhash.h"

namespace npuref {
namespace {

uint64_t WordAt(Bytes bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

bool HasMagic(Bytes bytes) {
  return std::memcmp(bytes.data(), npr::kMagic.data(), npr::kMagic.size()) == 0;
}

bool IsValid(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) return false;
    if (extent > 0) count = CappedProduct(count, extent);
  }
  return count <= kMaxElements;
}

}  // namespace

bool NprTensor::Intact() const {
  return XXH3_64bits(stored.data, stored.byte_size()) == checksum;
}

NprReader::NprReader(Bytes file) {
  const size_t frame = npr::kHeaderBytes + npr::kTrailerBytes;
  if (file.size() < npr::kMagic.size() || !HasMagic(file)) {
    Fail("it is not a .npr file");
  } else if (file.size() >= frame && WordAt(file, 8) != npr::kFormatVersion) {
    Fail("its format version is not 1: it is damaged, or from a later npuref");
  } else if (file.size() < frame || !HasMagic(file.last(8))) {
    Fail("its end mark is missing: the file is cut short or damaged");
  }
  if (error_ != nullptr) return;
  const Bytes trailer = file.last(npr::kTrailerBytes);
  const uint64_t size = WordAt(trailer, 0);
  if (size <= file.size() - frame) {
    data_ = file.first(file.size() - trailer.size() - size);
    index_ = file.subspan(data_.size(), size);
  }
  if (data_.empty() || XXH3_64bits(index_.data(), size) != WordAt(trailer, 8)) {
    Fail("its index does not have its checksum: the file is damaged");
    return;
  }
  bool damaged = false;
  pool_ = WireMessage(index_, damaged).Data(npr::kPool);
  rest_ = index_;
  if (damaged) Fail("its index is malformed");
}

bool NprReader::Fail(const char* error) {
  error_ = error;
  return false;
}

WireMessage NprReader::Pooled(const WireMessage& record, npr::TensorField field,
                              bool& damaged) const {
  WireField entry;
  if (record.Has(field)) {
    const auto offset = static_cast<uint64_t>(record.Integer(field));
    Bytes rest = offset < pool_.size() ? pool_.subspan(offset) : Bytes();
    record.Expect(TakeField(rest, entry) && entry.type == WireField::kBytes);
  }
  return {entry.bytes, damaged};
}

bool NprReader::ReadRecord(Bytes bytes, NprTensor& tensor) {
  bool damaged = false;
  // One pass finds each field, as a message of its own.
  Bytes found[npr::kStorage + 1];
  WireField field;
  for (Bytes rest = bytes; !rest.empty() && !damaged;) {
    const Bytes before = rest;
    damaged = !TakeField(rest, field);
    if (field.number < std::size(found))
      found[field.number] = before.first(before.size() - rest.size());
  }
  const auto only = [&](npr::TensorField number) {
    return WireMessage(found[number], damaged);
  };
  tensor.record = bytes;
  tensor.name = only(npr::kName).Text(npr::kName);
  tensor.checksum = only(npr::kChecksum).Integer(npr::kChecksum);
  tensor.stored.shape = only(npr::kShape).List(npr::kShape);
  tensor.origin_shape = found[npr::kOriginShape].empty()
                            ? tensor.stored.shape
                            : only(npr::kOriginShape).List(npr::kOriginShape);
  tensor.format =
      Pooled(only(npr::kStorage), npr::kStorage, damaged).Text(npr::kFormat);
  if (tensor.format.empty()) tensor.format = "ND";
  const auto type = static_cast<uint64_t>(only(npr::kType).Integer(npr::kType));
  const auto block =
      static_cast<uint64_t>(only(npr::kBlock).Integer(npr::kBlock));
  if (damaged || !IsValid(tensor.stored.shape))
    return Fail("its record is malformed");
  if (type >= std::size(kTypes)) return Fail("its type is from a later npuref");
  tensor.stored.type = kTypes[type].type;
  const auto size = static_cast<uint64_t>(tensor.stored.byte_size());
  const uint64_t offset = block * npr::kAlignment;
  if (block > data_.size() / npr::kAlignment || size > data_.size() - offset)
    return Fail("its data lies outside the file");
  if (offset < data_end_) return Fail("its data overlaps what comes before it");
  tensor.stored.data = data_.data() + offset;
  data_end_ = offset + size;
  return true;
}

bool NprReader::Next(NprTensor& tensor) {
  WireField field;
  while (error_ == nullptr && TakeField(rest_, field)) {
    if (field.number == npr::kTensors) return ReadRecord(field.bytes, tensor);
  }
  return false;
}

bool NprReader::Find(std::string_view name, NprTensor& tensor) {
  rest_ = index_;
  data_end_ = npr::kHeaderBytes;
  while (Next(tensor)) {
    if (tensor.name == name) return true;
  }
  return false;
}

}  // namespace npuref
