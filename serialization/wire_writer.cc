#include "npuref/serialization/wire_writer.h"

#include "npuref/serialization/wire.h"

namespace npuref {

void WireWriter::Varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) text_ += static_cast<char>(value | 0x80);
  text_ += static_cast<char>(value);
}

WireWriter& WireWriter::Integer(int number, int64_t value) {
  Varint(number << 3 | WireField::kVarint);
  Varint(value);
  return *this;
}

WireWriter& WireWriter::Fixed64(int number, uint64_t value) {
  Varint(number << 3 | WireField::kFixed64);
  text_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

WireWriter& WireWriter::Announce(int number, uint64_t size) {
  Varint(number << 3 | WireField::kBytes);
  Varint(size);
  return *this;
}

WireWriter& WireWriter::Text(int number, std::string_view text) {
  Announce(number, text.size()).text_ += text;
  return *this;
}

WireWriter& WireWriter::Repeated(int number, std::span<const int64_t> values) {
  for (const int64_t value : values) Integer(number, value);
  return *this;
}

WireWriter& WireWriter::Packed(int number, std::span<const int64_t> values) {
  WireWriter packed;
  for (const int64_t value : values) packed.Varint(value);
  return Child(number, packed);
}

}  // namespace npuref
