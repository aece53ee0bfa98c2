#include "npuref/ops/epilogue.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

using enum DataType;

// The 19 bits of a float32 that a packed scale keeps.
constexpr uint32_t kScaleBits = 0xFFFFE000;

float Signed9Bits(float x) {
  return std::isnan(x) ? 0 : std::nearbyint(std::clamp(x, -256.0F, 255.0F));
}

template <typename T>
void Relu(T* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    values[i] = values[i] <= 0 ? 0 : values[i];
}

absl::StatusOr<Grid> FloatGrid(const TensorRef& values, const Shape& target) {
  if (!IsFloat(values.layout.type()))
    return Invalid("its type is ", Name(values.layout.type()), ", not a float");
  return Grid::Make(values, kFloat32, target);
}

// A grid of what `decode` makes of each value, read as a Word of `type`.
template <typename Word, typename Decode>
absl::StatusOr<Grid> DecodedGrid(const TensorRef& values, DataType type,
                                 const Shape& target, const Decode& decode) {
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(values, type));
  const Shape& shape = values.layout.shape();
  std::vector<float> decoded(ElementCount(shape));
  std::transform(
      reinterpret_cast<const Word*>(plain.bytes().data()),
      reinterpret_cast<const Word*>(plain.bytes().data()) + decoded.size(),
      decoded.begin(), decode);
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef ref,
      TensorRef::Of({kFloat32, shape,
                     reinterpret_cast<const std::byte*>(decoded.data())}));
  return Grid::Make(ref, kFloat32, target);
}

float ScaleOfWord(uint64_t word) {
  return std::bit_cast<float>(static_cast<uint32_t>(word) & kScaleBits);
}

// Bits 37 to 45, as two's complement.
float OffsetOfWord(uint64_t word) {
  return static_cast<float>(static_cast<int64_t>(word << 18) >> 55);
}

absl::Status SetScale(const MatMulOptions& options, const Shape& columns,
                      bool integer_sums, Epilogue& epilogue) {
  const Scales& scales = options.scales;
  const TensorRef& scale = *scales.scale;
  const DataType type = scale.layout.type();
  if (type == kUint64 || type == kInt64) {
    if (scales.offset)
      return Invalid("it is packed, so it brings its own offset");
    NPUREF_ASSIGN_OR_RETURN(
        epilogue.scale,
        DecodedGrid<uint64_t>(scale, type, columns, ScaleOfWord));
    if (!epilogue.requantize) return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(
        epilogue.offset,
        DecodedGrid<uint64_t>(scale, type, columns, OffsetOfWord));
    return absl::OkStatus();
  }
  // The vendor's golden script packs a lone scale too, in just these cases.
  const DataType bias = options.bias ? options.bias->layout.type() : kInt32;
  if (integer_sums && IsFloat(type) &&
      ElementCount(scale.layout.shape()) == 1 && !scales.token_scale &&
      bias != kFloat32 && bias != kBFloat16) {
    NPUREF_ASSIGN_OR_RETURN(
        epilogue.scale,
        DecodedGrid<uint32_t>(scale, kFloat32, columns, ScaleOfWord));
  } else {
    NPUREF_ASSIGN_OR_RETURN(epilogue.scale, FloatGrid(scale, columns));
  }
  return absl::OkStatus();
}

absl::StatusOr<Grid> TokenGrid(const TensorRef& values, Shape rows) {
  rows.back() = 1;
  if (values.layout.shape().size() >= 2) return FloatGrid(values, rows);
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain,
                          ToPlain(values, values.layout.type()));
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef column,
      TensorRef::Of({values.layout.type(),
                     {ElementCount(values.layout.shape()), 1},
                     plain.bytes().data()}));
  return FloatGrid(column, rows);
}

}  // namespace

absl::StatusOr<Epilogue> Epilogue::Make(
    const MatMulOptions& options, const Shape& shape, bool integer_sums,
    DataType out_type, const std::optional<TensorRef>& late_bias) {
  const Scales& scales = options.scales;
  Shape columns = shape;
  columns[shape.size() - 2] = 1;
  Epilogue epilogue = {
      .relu = options.relu,
      .requantize = integer_sums && scales.scale && out_type == kInt8};
  if (scales.scale)
    NPUREF_RETURN_IF_ERROR(
        Within("scale", SetScale(options, columns, integer_sums, epilogue)));
  if (scales.token_scale) {
    NPUREF_ASSIGN_OR_RETURN(
        epilogue.token_scale,
        Within("token_scale", TokenGrid(*scales.token_scale, shape)));
  }
  if (late_bias) {
    NPUREF_ASSIGN_OR_RETURN(epilogue.bias,
                            Within("bias", FloatGrid(*late_bias, columns)));
  }
  if (scales.offset) {
    if (!scales.scale || out_type != kInt8)
      return Invalid("offset needs a scale and an int8 output");
    NPUREF_ASSIGN_OR_RETURN(
        epilogue.offset, Within("offset", FloatGrid(*scales.offset, columns)));
  }
  if (epilogue.requantize && scales.offset &&
      (scales.token_scale || late_bias)) {
    return Invalid("offset goes with neither a token_scale nor a float bias");
  }
  if (integer_sums && out_type == kInt32) {
    if (late_bias) return Invalid("an int32 output needs an int32 bias");
    return Epilogue{.relu = options.relu};  // It stops before the scales.
  }
  return epilogue;
}

void Epilogue::Apply(const Shape& batch, int64_t row, int64_t column,
                     int64_t count, DataType type, std::byte* sums,
                     float* scratch) const {
  auto* values = reinterpret_cast<float*>(sums);
  if (!NeedsFloat32()) {
    if (type == kInt32) return Relu(reinterpret_cast<int32_t*>(sums), count);
    return type == kFloat64 ? Relu(reinterpret_cast<double*>(sums), count)
                            : Relu(values, count);
  }
  if (type == kInt32) {
    for (int64_t i = 0; i < count; ++i)
      scratch[i] = static_cast<float>(reinterpret_cast<int32_t*>(sums)[i]);
    std::memcpy(sums, scratch, count * sizeof(float));
  }
  const auto step = [&](const std::optional<Grid>& grid, const auto& op) {
    if (!grid) return;
    grid->Expand(batch, row, column, count, scratch);
    for (int64_t i = 0; i < count; ++i) values[i] = op(values[i], scratch[i]);
  };
  step(scale, std::multiplies());
  step(token_scale, std::multiplies());
  step(bias, std::plus());
  if (relu) Relu(values, count);
  if (requantize) {
    std::transform(values, values + count, values, Signed9Bits);
    step(offset, [](float value, float x) { return value + Signed9Bits(x); });
  } else {
    step(offset, std::plus());
  }
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::isnan(values[i]) ? NAN : values[i];
}

}  // namespace npuref
