// The element types, and how a cast between them rounds.

#ifndef NPUREF_BASE_DATA_TYPE_H_
#define NPUREF_BASE_DATA_TYPE_H_

#include <cstdint>
#include <string_view>

namespace npuref {

// Element types. All are little-endian, and the 4-bit ones are packed two to a
// byte with the even index in the low nibble. See docs/numerics.md.
enum class DataType : uint8_t {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8E4M3Fn,
  kFloat8E5M2,
  kFloat8E8M0,
  kHiFloat8,
  kFloat4E2M1,
  kFloat4E1M2,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kInt4,
  kUint64,
  kUint32,
  kUint16,
  kUint8,
  kBool,
  kComplex128,
  kComplex64,
  kComplex32,
  kQint32,
  kQint16,
  kQint8,
  kQuint16,
  kQuint8,
  kUint4,
  // -8 to 7, stored as that number plus 8, as in GPTQ's weights.
  kUint4B8,
};

// kOpaque types are moved between layouts, and never computed with.
enum class TypeKind : uint8_t { kFloat, kSigned, kUnsigned, kBool, kOpaque };

struct TypeInfo {
  DataType type;
  std::string_view name;
  TypeKind kind;
  int bits;
  // Other names, separated by spaces.
  std::string_view aliases;
};

// In the order of the enumeration.
inline constexpr TypeInfo kTypes[] = {
    {DataType::kFloat64, "float64", TypeKind::kFloat, 64, "double fp64 f64"},
    {DataType::kFloat32, "float32", TypeKind::kFloat, 32, "float fp32 f32"},
    {DataType::kFloat16, "float16", TypeKind::kFloat, 16, "fp16 f16 half"},
    {DataType::kBFloat16, "bfloat16", TypeKind::kFloat, 16, "bf16"},
    {DataType::kFloat8E4M3Fn, "float8_e4m3fn", TypeKind::kFloat, 8, "e4m3fn"},
    {DataType::kFloat8E5M2, "float8_e5m2", TypeKind::kFloat, 8, "e5m2"},
    {DataType::kFloat8E8M0, "float8_e8m0", TypeKind::kFloat, 8,
     "float8_e8m0fnu e8m0"},
    {DataType::kHiFloat8, "hifloat8", TypeKind::kFloat, 8, "hif8"},
    {DataType::kFloat4E2M1, "float4_e2m1", TypeKind::kFloat, 4,
     "float4_e2m1fn e2m1"},
    {DataType::kFloat4E1M2, "float4_e1m2", TypeKind::kFloat, 4, "e1m2"},
    {DataType::kInt64, "int64", TypeKind::kSigned, 64},
    {DataType::kInt32, "int32", TypeKind::kSigned, 32},
    {DataType::kInt16, "int16", TypeKind::kSigned, 16},
    {DataType::kInt8, "int8", TypeKind::kSigned, 8},
    {DataType::kInt4, "int4", TypeKind::kSigned, 4},
    {DataType::kUint64, "uint64", TypeKind::kUnsigned, 64},
    {DataType::kUint32, "uint32", TypeKind::kUnsigned, 32},
    {DataType::kUint16, "uint16", TypeKind::kUnsigned, 16},
    {DataType::kUint8, "uint8", TypeKind::kUnsigned, 8},
    {DataType::kBool, "bool", TypeKind::kBool, 8},
    {DataType::kComplex128, "complex128", TypeKind::kOpaque, 128},
    {DataType::kComplex64, "complex64", TypeKind::kOpaque, 64},
    {DataType::kComplex32, "complex32", TypeKind::kOpaque, 32},
    {DataType::kQint32, "qint32", TypeKind::kOpaque, 32},
    {DataType::kQint16, "qint16", TypeKind::kOpaque, 16},
    {DataType::kQint8, "qint8", TypeKind::kOpaque, 8},
    {DataType::kQuint16, "quint16", TypeKind::kOpaque, 16},
    {DataType::kQuint8, "quint8", TypeKind::kOpaque, 8},
    {DataType::kUint4, "uint4", TypeKind::kUnsigned, 4},
    {DataType::kUint4B8, "uint4b8", TypeKind::kSigned, 4},
};

constexpr const TypeInfo& Info(DataType type) {
  return kTypes[static_cast<int>(type)];
}
constexpr std::string_view Name(DataType type) { return Info(type).name; }
constexpr int Bits(DataType type) { return Info(type).bits; }
constexpr bool IsFloat(DataType type) {
  return Info(type).kind == TypeKind::kFloat;
}
constexpr bool IsInteger(DataType type) {
  return Info(type).kind == TypeKind::kSigned ||
         Info(type).kind == TypeKind::kUnsigned;
}

// The bytes that `count` packed elements take.
constexpr int64_t ByteSize(DataType type, int64_t count) {
  return (count * Bits(type) + 7) / 8;
}

// The bytes of one element by itself. 4 bits then take a byte.
constexpr int ItemSize(DataType type) { return (Bits(type) + 7) / 8; }

// Ascend C's rounding modes. kRint is nearest with ties to even, and kRound
// nearest with ties away from zero. kOdd truncates, then sets the last bit if
// anything was lost.
enum class Rounding : uint8_t { kRint, kFloor, kCeil, kRound, kTrunc, kOdd };

struct CastOptions {
  Rounding rounding = Rounding::kRint;
  // Overflow and infinity become the largest finite value, and NaN becomes 0.
  bool saturate = false;
};

}  // namespace npuref

#endif  // NPUREF_BASE_DATA_TYPE_H_
