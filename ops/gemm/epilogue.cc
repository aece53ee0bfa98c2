#include "npuref/ops/gemm/epilogue.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "npuref/kernels/cast.h"

namespace npuref {
namespace {

template <typename T>
void Relu(T* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    values[i] = values[i] <= 0 ? 0 : values[i];
}

// `operands` has the step's values for this row, if it has any.
void ApplyStep(const EpilogueStep& step, const float* operands, int64_t count,
               float* values) {
  switch (step.kind) {
    case EpilogueStep::kMultiply:
      for (int64_t i = 0; i < count; ++i) values[i] *= operands[i];
      return;
    case EpilogueStep::kAdd:
      for (int64_t i = 0; i < count; ++i) values[i] += operands[i];
      return;
    case EpilogueStep::kLeakyRelu:
      if (step.slope == 0) return Relu(values, count);
      for (int64_t i = 0; i < count; ++i)
        values[i] = values[i] <= 0 ? values[i] * step.slope : values[i];
      return;
    case EpilogueStep::kCast:
      return RoundThrough(step.type, step.cast, count, values);
    case EpilogueStep::kRoundTo9Bits:
      std::transform(values, values + count, values, RoundTo9Bits);
      return;
  }
}

}  // namespace

float RoundTo9Bits(float value) {
  if (std::isnan(value)) return 0;
  return std::nearbyint(std::clamp(value, -256.0F, 255.0F));
}

void RoundThrough(DataType type, CastOptions cast, int64_t count,
                  float* values) {
  if (type == DataType::kFloat32 || type == DataType::kFloat64) return;
  constexpr int64_t kChunk = 1024;
  std::byte narrow[sizeof(int64_t) * kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    auto* wide = reinterpret_cast<std::byte*>(values + first);
    CastElements({DataType::kFloat32, type, cast}, wide, size, narrow);
    CastElements({type, DataType::kFloat32}, narrow, size, wide);
  }
}

bool Epilogue::NeedsFloat32() const {
  return std::ranges::any_of(steps, [](const EpilogueStep& step) {
    return step.kind != EpilogueStep::kLeakyRelu || step.slope != 0;
  });
}

void Epilogue::Apply(const Shape& batch, int64_t row, int64_t column,
                     int64_t count, DataType type, std::byte* sums,
                     float* scratch) const {
  if (steps.empty()) return;
  auto* values = reinterpret_cast<float*>(sums);
  if (!NeedsFloat32()) {
    if (type == DataType::kInt32)
      return Relu(reinterpret_cast<int32_t*>(sums), count);
    if (type == DataType::kFloat64)
      return Relu(reinterpret_cast<double*>(sums), count);
    return Relu(values, count);
  }
  if (type == DataType::kInt32) {
    for (int64_t i = 0; i < count; ++i)
      scratch[i] = static_cast<float>(reinterpret_cast<int32_t*>(sums)[i]);
    std::memcpy(sums, scratch, count * sizeof(float));
  }
  for (const EpilogueStep& step : steps) {
    if (step.values) step.values->Expand(batch, row, column, count, scratch);
    ApplyStep(step, scratch, count, values);
  }
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::isnan(values[i]) ? NAN : values[i];
}

}  // namespace npuref
