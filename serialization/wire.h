// Protobuf's wire format, read in place and without a heap. Checkpoints pass
// 2 GiB and are mapped, so libprotobuf would not do.

#ifndef NPUREF_SERIALIZATION_WIRE_H_
#define NPUREF_SERIALIZATION_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

struct WireField {
  enum Type : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  uint64_t number = 0;
  Type type = kVarint;
  uint64_t value = 0;  // Of a number.
  Bytes bytes;         // Of kBytes.
};

// Each takes one item off the front of `rest`, or returns false.

inline bool TakeLongVarint(Bytes& rest, uint64_t& value) {
  value = 0;
  for (size_t i = 0; i < rest.size() && i < 10; ++i) {
    const auto byte = static_cast<uint64_t>(rest[i]);
    value |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) {
      rest = rest.subspan(i + 1);
      return true;
    }
  }
  return false;
}

[[gnu::always_inline]] inline bool TakeVarint(Bytes& rest, uint64_t& value) {
  if (rest.empty() || rest[0] >= std::byte{0x80})
    return TakeLongVarint(rest, value);
  value = static_cast<uint64_t>(rest[0]);
  rest = rest.subspan(1);
  return true;
}

[[gnu::always_inline]] inline bool TakeField(Bytes& rest, WireField& field) {
  uint64_t tag = 0;
  if (!TakeVarint(rest, tag) || tag < 8) return false;
  field = {tag >> 3, static_cast<WireField::Type>(tag & 7)};
  uint64_t size = field.type == WireField::kFixed64 ? 8 : 4;
  switch (field.type) {
    case WireField::kVarint:
      return TakeVarint(rest, field.value);
    case WireField::kBytes:
      if (!TakeVarint(rest, size) || size > rest.size()) return false;
      field.bytes = rest.first(size);
      break;
    case WireField::kFixed64:
    case WireField::kFixed32:
      if (size > rest.size()) return false;
      std::memcpy(&field.value, rest.data(), 4);
      if (size == 8) std::memcpy(&field.value, rest.data(), 8);
      break;
    default:
      return false;
  }
  rest = rest.subspan(size);
  return true;
}

// A message whose fields are looked up by number. As with JsonField, reading
// never stops: broken framing or a field of the wrong type gives a default and
// sets `damaged`, which the messages within it share.
class WireMessage {
 public:
  WireMessage(Bytes bytes, bool& damaged) : bytes_(bytes), damaged_(&damaged) {}

  template <typename Visit>
  void ForEach(uint64_t number, Visit visit) const {
    WireField field;
    for (Bytes rest = bytes_;
         !rest.empty() && Expect(TakeField(rest, field));) {
      if (field.number == number) visit(field);
    }
  }

  // Calls visit(int64_t) for each value of a repeated number, packed or not.
  template <typename Visit>
  void ForEachNumber(uint64_t number, Visit visit) const {
    ForEach(number, [&](const WireField& field) {
      if (field.type != WireField::kBytes)
        return visit(static_cast<int64_t>(field.value));
      uint64_t value = 0;
      for (Bytes rest = field.bytes;
           !rest.empty() && Expect(TakeVarint(rest, value));)
        visit(static_cast<int64_t>(value));
    });
  }

  template <typename Visit>
  void ForEachMessage(uint64_t number, Visit visit) const {
    ForEach(number, [&](const WireField& field) {
      if (Expect(field.type == WireField::kBytes))
        visit(WireMessage(field.bytes, *damaged_));
    });
  }

  bool Has(uint64_t number) const { return Last(number).number != 0; }

  int64_t Integer(uint64_t number) const {
    const WireField field = Last(number);
    Expect(field.type != WireField::kBytes);
    return static_cast<int64_t>(field.value);
  }

  Bytes Data(uint64_t number) const {
    const WireField field = Last(number);
    Expect(field.number == 0 || field.type == WireField::kBytes);
    return field.bytes;
  }

  std::string_view Text(uint64_t number) const {
    const Bytes data = Data(number);
    return {reinterpret_cast<const char*>(data.data()), data.size()};
  }

  WireMessage Child(uint64_t number) const { return {Data(number), *damaged_}; }

  // More than kMaxRank values count as damage.
  Shape List(uint64_t number) const {
    Shape list;
    ForEachNumber(number, [&](int64_t value) {
      if (Expect(!list.full())) list.push_back(value);
    });
    return list;
  }

  bool Expect(bool holds) const {
    *damaged_ |= !holds;
    return holds;
  }

  Bytes bytes() const { return bytes_; }

 private:
  WireField Last(uint64_t number) const {
    WireField last;
    ForEach(number, [&](const WireField& field) { last = field; });
    return last;
  }

  Bytes bytes_;
  bool* damaged_;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_WIRE_H_
