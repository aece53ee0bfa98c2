#include "npuref/verdict/element.h"

#include <algorithm>

#include <cmath>
#include <cstddef>
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/kernels/tile.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

template <typename T>
T As(DataType wide, DataType type, const std::string& element) {
  const DefaultFloatMode float_mode;
  T value = 0;
  CastElements({type, wide}, AsBytes(element).data(), 1,
               reinterpret_cast<std::byte*>(&value));
  return value;
}

std::string Decimal(DataType type, const std::string& element) {
  const DefaultFloatMode float_mode;
  const auto value = As<double>(DataType::kFloat64, type, element);
  for (int digits = 5; digits < 17; ++digits) {
    const std::string text = absl::StrFormat("%.*g", digits, value);
    double parsed = 0;
    std::string again = element;
    if (!absl::SimpleAtod(text, &parsed)) break;
    CastElements({DataType::kFloat64, type},
                 reinterpret_cast<std::byte*>(&parsed), 1,
                 reinterpret_cast<std::byte*>(again.data()));
    if (again == element) return text;
  }
  return absl::StrFormat("%.17g", value);
}

}  // namespace

std::string ElementBytes(DataType type, Bytes data, int64_t index) {
  if (Bits(type) == 4)
    return {static_cast<char>(
        static_cast<int>(data[index / 2]) >> (index % 2 * 4) & 0xF)};
  return std::string(
      AsText(data.subspan(ByteSize(type, index), Bits(type) / 8)));
}

std::string ElementBits(DataType type, Bytes data, int64_t index) {
  std::string element = ElementBytes(type, data, index);
  std::ranges::reverse(element);
  return "0x" + absl::BytesToHexString(element).substr(Bits(type) == 4 ? 1 : 0);
}

std::string ElementValue(DataType type, Bytes data, int64_t index) {
  const std::string element = ElementBytes(type, data, index);
  switch (Info(type).kind) {
    case TypeKind::kFloat:
      return Decimal(type, element);
    case TypeKind::kSigned:
      return absl::StrCat(As<int64_t>(DataType::kInt64, type, element));
    case TypeKind::kOpaque:
      return ElementBits(type, data, index);
    default:
      return absl::StrCat(As<uint64_t>(DataType::kUint64, type, element));
  }
}

void ElementNumbers(DataType type, Bytes data, int64_t first, int64_t count,
                    double* numbers) {
  if (Info(type).kind == TypeKind::kOpaque) {
    std::fill_n(numbers, count, 0);
    return;
  }
  std::byte items[kNumberChunk];
  if (Bits(type) == 4) UnpackNibbles(OneRun(count), data.data(), first, items);
  CastElements({type, DataType::kFloat64},
               Bits(type) == 4 ? items : data.data() + ByteSize(type, first),
               count, reinterpret_cast<std::byte*>(numbers));
}

double ElementNumber(DataType type, Bytes data, int64_t index) {
  double number = 0;
  ElementNumbers(type, data, index, 1, &number);
  return number;
}

double RoundedTo(DataType type, double number, CastOptions options) {
  if (Info(type).kind == TypeKind::kOpaque) return number;
  std::byte element[8] = {};
  CastElements({DataType::kFloat64, type, options},
               reinterpret_cast<std::byte*>(&number), 1, element);
  return ElementNumber(type, element, 0);
}

double Spacing(DataType type, double number) {
  if (!IsFloat(type)) return 1;
  if (!std::isfinite(number)) return 0;
  if (type == DataType::kHiFloat8 || type == DataType::kFloat8E8M0)
    return std::fabs(number);
  const FloatEncoding encoding = EncodingOf(type);
  return std::ldexp(1, std::max(std::ilogb(number), encoding.min_exponent()) -
                           encoding.fraction_bits);
}

}  // namespace npuref
