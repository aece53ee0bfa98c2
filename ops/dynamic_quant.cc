#include "npuref/ops/dynamic_quant.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"

namespace npuref {
namespace {

using enum DataType;

// The end row of each group. Without an index, all rows are one group.
absl::StatusOr<std::vector<int64_t>> GroupEnds(
    const std::optional<TensorRef>& index, int64_t rows) {
  if (!index) return std::vector<int64_t>{rows};
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(*index, kInt64));
  const auto* first = reinterpret_cast<const int64_t*>(plain.bytes().data());
  std::vector<int64_t> ends(first, first + ElementCount(index->layout.shape()));
  if (ends.empty() || ends[0] < 0 || ends.back() != rows ||
      !std::ranges::is_sorted(ends))
    return Invalid("group_index must never fall, and must end at the ", rows,
                   " rows of x");
  return ends;
}

// Replaces a row by what is cast to y, and gives its scale. `smooth` may be
// null.
float ScaleRow(float* values, const float* smooth, int64_t count,
               float reciprocal) {
  float scale = 0;
  WithWidestVectors([&]() NPUREF_INLINED {
    for (int64_t i = 0; smooth != nullptr && i < count; ++i)
      values[i] *= smooth[i];
    // As integers, sizes keep their order, and NaN is above infinity.
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; ++i)
      largest =
          std::max(largest, std::bit_cast<uint32_t>(std::fabs(values[i])));
    const float own = std::bit_cast<float>(largest) * reciprocal;
    const bool has_numbers = largest != 0 && std::isfinite(own);
    for (int64_t i = 0; i < count; ++i)
      values[i] = has_numbers ? values[i] / own : 0;
    scale = std::isnan(own) ? NAN : own;
  });
  return scale;
}

}  // namespace

std::optional<float> QuantisedMaximum(DataType type) {
  constexpr std::pair<DataType, float> kMaxima[] = {{kInt8, 127},
                                                    {kInt4, 7},
                                                    {kFloat8E4M3Fn, 448},
                                                    {kFloat8E5M2, 57344},
                                                    {kHiFloat8, 32768}};
  for (const auto& [narrow, maximum] : kMaxima) {
    if (narrow == type) return maximum;
  }
  return std::nullopt;
}

absl::StatusOr<DynamicQuant::Result> DynamicQuant::Run(const Layout& y,
                                                       const Layout& scale,
                                                       ThreadPool* pool) const {
  const int64_t rows = ElementCount(scale.shape());
  const int64_t columns = x.layout.shape().back();
  NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> ends,
                          GroupEnds(group_index, rows));
  NPUREF_ASSIGN_OR_RETURN(Tensor values, ToPlain(x, kFloat32, pool));
  std::optional<Tensor> smooth;
  if (smooth_scales) {
    NPUREF_ASSIGN_OR_RETURN(smooth, ToPlain(*smooth_scales, kFloat32));
  }
  NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                          Layout::Make(kFloat32, scale.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor scales, Tensor::Allocate(plain));
  const auto floats = [](Tensor& tensor) {
    return reinterpret_cast<float*>(tensor.bytes().data());
  };

  constexpr int64_t kRowsOfTask = 64;
  ParallelFor(
      pool, CeilDiv(rows, kRowsOfTask), [&](int64_t task, int /*worker*/) {
        const DefaultFloatMode float_mode;
        const float reciprocal = 1 / *QuantisedMaximum(y.type());
        const int64_t end = std::min(rows, (task + 1) * kRowsOfTask);
        for (int64_t row = task * kRowsOfTask; row < end; ++row) {
          const int64_t group =
              std::ranges::upper_bound(ends, row) - ends.begin();
          floats(scales)[row] =
              ScaleRow(floats(values) + row * columns,
                       smooth ? floats(*smooth) + group * columns : nullptr,
                       columns, reciprocal);
        }
      });

  // The vendor's kernels saturate. To hifloat8, ties go away from zero.
  const CastOptions cast = {
      .rounding = y.type() == kHiFloat8 ? Rounding::kRound : Rounding::kRint,
      .saturate = true};
  NPUREF_ASSIGN_OR_RETURN(Tensor stored_y,
                          Tensor::Copy(values.ref(), y, cast, pool));
  NPUREF_ASSIGN_OR_RETURN(Tensor stored_scale,
                          Tensor::Copy(scales.ref(), scale));
  return Result{.y = std::move(stored_y), .scale = std::move(stored_scale)};
}

}  // namespace npuref
