// Writes protobuf's wire format, for checkpoints and strategy files.

#ifndef NPUREF_SERIALIZATION_WIRE_WRITER_H_
#define NPUREF_SERIALIZATION_WIRE_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace npuref {

// Builds a protobuf message, field by field.
class WireWriter {
 public:
  // A negative value takes ten bytes, as an int32 or int64 does.
  WireWriter& Integer(int number, int64_t value);
  WireWriter& Fixed64(int number, uint64_t value);
  WireWriter& Text(int number, std::string_view text);
  WireWriter& Child(int number, const WireWriter& child) {
    return Text(number, child.text_);
  }
  // The front of a field whose `size` bytes the caller will write.
  WireWriter& Announce(int number, uint64_t size);
  // A field for each value, as in proto2.
  WireWriter& Repeated(int number, std::span<const int64_t> values);
  // One field for all, even for none.
  WireWriter& Packed(int number, std::span<const int64_t> values);

  const std::string& text() const { return text_; }

 private:
  void Varint(uint64_t value);

  std::string text_;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_WIRE_WRITER_H_
