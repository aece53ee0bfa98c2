#include "npuref/ops/block_quant.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

// The float8_e8m0 value with that code, or the least. It has no branch, so that
// its callers' loops vectorise.
float PowerOfCode(int32_t code, float largest) {
  const float power = std::bit_cast<float>(std::max(code << 23, 1 << 22));
  return largest < INFINITY ? power : NAN;
}

float PowerBelow(float largest, float maximum) {
  const auto biased_exponent = [](float value) {
    return std::bit_cast<int32_t>(value) >> 23;
  };
  return PowerOfCode(
      biased_exponent(largest) - (biased_exponent(maximum) - 127), largest);
}

float PowerAbove(float largest, float maximum) {
  const float quotient = largest / maximum;
  const auto code = static_cast<int32_t>(
      (std::bit_cast<uint32_t>(quotient) + 0x7FFFFF) >> 23);
  return PowerOfCode(quotient <= 0x1p-127F ? 0 : code, largest);
}

// Quantises one row of blocks after another, for one thread.
class BandQuantiser {
 public:
  BandQuantiser(const BlockQuant& quant, DataType type, RowPipeline& pipeline)
      : quant_(quant),
        pipeline_(pipeline),
        span_(2 * quant.maximum + (IsInteger(type) ? 1 : 0)) {}

  // `offsets` is empty unless the formula has them.
  void Run(int64_t first_row, int64_t rows, std::span<float> scales,
           std::span<float> offsets) {
    const int64_t block = quant_.block_columns;
    const bool has_offsets = quant_.formula == ScaleFormula::kAsymmetric;
    Measure measure = has_offsets ? Measure::kValue : Measure::kSize;
    if (quant_.formula == ScaleFormula::kFiniteQuotient)
      measure = Measure::kFiniteSize;
    std::ranges::fill(scales, has_offsets ? -INFINITY : 0);
    std::ranges::fill(offsets, -INFINITY);
    ForEachRun(first_row, rows, [&](int64_t /*row*/, const RowRun& run) {
      RaiseToLargest(measure, run, block, scales.data());
      if (has_offsets)
        RaiseToLargest(Measure::kNegatedValue, run, block, offsets.data());
    });
    MakeScales(scales, offsets);
    ForEachRun(first_row, rows, [&](int64_t row, RowRun run) {
      run.Append(
          {.op = RowOp::kDivide, .block = block, .operands = scales.data()});
      if (has_offsets)
        run.Append(
            {.op = RowOp::kAdd, .block = block, .operands = offsets.data()});
      pipeline_.Write(row, run);
    });
  }

 private:
  template <typename Visit>
  void ForEachRun(int64_t first_row, int64_t rows, const Visit& visit) {
    constexpr int64_t kTask = RowPipeline::kTask;
    const int64_t columns = quant_.columns;
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      for (int64_t first = 0; first < columns; first += kTask) {
        if (rows * columns > kTask) LeaveIfStopped();
        visit(row,
              pipeline_.RunOf(row, first, std::min(kTask, columns - first)));
      }
    }
  }

  // From the largest measures, in their places.
  void MakeScales(std::span<float> scales, std::span<float> offsets) const {
    const float maximum = quant_.maximum;
    switch (quant_.formula) {
      case ScaleFormula::kSymmetric:
        for (float& scale : scales) scale *= 1 / maximum;
        break;
      case ScaleFormula::kAsymmetric:
        for (size_t i = 0; i < scales.size(); ++i) {
          const float largest = scales[i];
          scales[i] = (largest + offsets[i]) * (1 / span_);
          offsets[i] = maximum - largest / scales[i];
        }
        break;
      case ScaleFormula::kFiniteQuotient:
        for (float& scale : scales)
          scale = std::min(scale / maximum,
                           quant_.largest_scale.value_or(INFINITY));
        break;
      case ScaleFormula::kPowerBelow:
        for (float& scale : scales) scale = PowerBelow(scale, maximum);
        break;
      case ScaleFormula::kPowerAbove:
        for (float& scale : scales) scale = PowerAbove(scale, maximum);
        break;
    }
    for (const std::span<float> values : {scales, offsets}) {
      for (float& value : values) value = std::isnan(value) ? NAN : value;
    }
  }

  const BlockQuant& quant_;
  RowPipeline& pipeline_;
  // From the type's lowest value to its highest.
  const float span_;
};

}  // namespace

std::optional<float> QuantisedMaximum(DataType type) {
  using enum DataType;
  constexpr std::pair<DataType, float> kMaxima[] = {
      {kInt8, 127},         {kInt4, 7},         {kFloat8E4M3Fn, 448},
      {kFloat8E5M2, 57344}, {kHiFloat8, 32768}, {kFloat4E2M1, 6},
      {kFloat4E1M2, 1.75F}};
  for (const auto& [narrow, maximum] : kMaxima) {
    if (narrow == type) return maximum;
  }
  return std::nullopt;
}

absl::StatusOr<BlockQuant::Result> BlockQuant::Run(
    const TensorRef& x, std::vector<RowStep> smoothing, const Layout& y,
    ThreadPool* pool) const {
  NPUREF_ASSIGN_OR_RETURN(
      RowPipeline pipeline,
      RowPipeline::Make(x, columns, std::move(smoothing), y, rounding, pool));
  const int64_t bands_of_batch = CeilDiv(rows, block_rows);
  const int64_t bands = batches * bands_of_batch;
  const int64_t blocks_of_band = CeilDiv(columns, block_columns);
  std::vector<float> scales(bands * blocks_of_band);
  std::vector<float> offsets(
      formula == ScaleFormula::kAsymmetric ? scales.size() : 0);
  const int64_t band_size =
      std::max<int64_t>(std::min(block_rows, rows) * columns, 1);
  const int64_t bands_of_task = CeilDiv(RowPipeline::kTask, band_size);
  ParallelFor(
      pool, CeilDiv(bands, bands_of_task), [&](int64_t task, int /*worker*/) {
        const DefaultFloatMode float_mode;
        BandQuantiser quantiser(*this, y.type(), pipeline);
        for (int64_t band = task * bands_of_task;
             band < std::min(bands, (task + 1) * bands_of_task); ++band) {
          const int64_t first_row = band % bands_of_batch * block_rows;
          const auto own = [&](std::span<float> all) {
            return all.empty()
                       ? all
                       : all.subspan(band * blocks_of_band, blocks_of_band);
          };
          quantiser.Run(band / bands_of_batch * rows + first_row,
                        std::min(block_rows, rows - first_row), own(scales),
                        own(offsets));
        }
      });
  NPUREF_ASSIGN_OR_RETURN(Tensor quantised, std::move(pipeline).Finish(pool));
  return Result{.y = std::move(quantised),
                .scales = std::move(scales),
                .offsets = std::move(offsets)};
}

}  // namespace npuref
