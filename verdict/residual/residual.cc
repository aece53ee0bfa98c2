#include "npuref/verdict/residual/residual.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "npuref/base/buffer.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/widest.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/block_mover.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/gain.h"
#include "npuref/verdict/residual/lost_k.h"
#include "npuref/verdict/residual/output_ranges.h"
#include "npuref/verdict/residual/sample.h"
#include "npuref/verdict/residual/tile_noise.h"
#include "npuref/verdict/residual/true_sums.h"

namespace npuref {
namespace {

// A strip is a row of tiles whose lists stay in the cache.
constexpr int64_t kStripColumns = 64;

// An output as the matrices of its contraction's box.
struct OutputMatrices {
  static absl::StatusOr<OutputMatrices> Of(const Contraction& contraction,
                                           const TensorRef& output,
                                           ThreadPool* pool) {
    if (!contraction.pixels) return OutputMatrices{.ref = output};
    const DataType type = output.layout.type();
    const TensorRef channels_last = {
        .layout = Permuted(output.layout, contraction.pixels->axes),
        .bytes = output.bytes};
    NPUREF_ASSIGN_OR_RETURN(Tensor copy, ToPlain(channels_last, type, pool));
    NPUREF_ASSIGN_OR_RETURN(Layout layout, contraction.MatricesLayout(type));
    TensorRef ref = {.layout = std::move(layout), .bytes = copy.bytes()};
    return OutputMatrices{.ref = std::move(ref), .copy = std::move(copy)};
  }

  TensorRef ref;
  std::optional<Tensor> copy;
};

// What the threads that read every output share.
struct Sweep {
  const Contraction& contraction;
  const ErrorModel model;
  const TensorRef& actual;
  const Layout truth_layout;
  std::byte* const truth;
  // The largest block that one task reads.
  const int64_t block_rows;
  const int64_t block_columns;

  std::vector<uint8_t> outside;
  std::vector<TileNoise> tiles;
  std::atomic<int64_t> unjudged = 0;
  // Held while writing 4-bit elements, since blocks may meet within a byte.
  std::mutex nibbles;
};

// Runs the tests of single elements and measures the tiles, block by block.
class BlockJudge {
 public:
  explicit BlockJudge(Sweep& sweep)
      : sweep_(sweep),
        contraction_(sweep.contraction),
        pitch_(sweep.block_columns),
        sums_(contraction_, sweep.block_rows, sweep.block_columns),
        ranges_(contraction_),
        reader_(sweep.actual.layout,
                {.type = DataType::kFloat32, .pitch = pitch_}),
        writer_(sweep.truth_layout,
                {.type = DataType::kFloat32, .pitch = pitch_}) {}

  absl::Status Allocate() {
    NPUREF_ASSIGN_OR_RETURN(outputs_,
                            Buffer::Allocate(4 * sweep_.block_rows * pitch_));
    return sums_.Allocate();
  }

  // `corner` counts from that of the contraction's box.
  absl::Status Run(const Shape& corner) {
    const Slice& box = contraction_.box;
    const int last = corner.size() - 1;
    const Rect block = {
        corner[last - 1], corner[last],
        std::min(sweep_.block_rows, box.shape[last - 1] - corner[last - 1]),
        std::min(sweep_.block_columns, box.shape[last] - corner[last])};
    const Shape whole = InWhole(corner);
    NPUREF_RETURN_IF_ERROR(
        sums_.Sum(BatchOf(whole),
                  {whole[last - 1], whole[last], block.rows, block.columns}));
    NPUREF_RETURN_IF_ERROR(reader_.Read(sweep_.actual.bytes, BatchOf(corner),
                                        block, outputs_.data()));
    for (int64_t i = 0; i < block.rows; i += kTileSide) {
      for (int64_t j = 0; j < block.columns; j += kStripColumns) {
        Shape strip_corner = corner;
        strip_corner[last - 1] += i;
        strip_corner[last] += j;
        JudgeStrip(strip_corner, {i, j, std::min(kTileSide, block.rows - i),
                                  std::min(kStripColumns, block.columns - j)});
      }
    }
    if (sweep_.truth == nullptr) return absl::OkStatus();
    std::unique_lock lock(sweep_.nibbles, std::defer_lock);
    if (Bits(contraction_.out_type) == 4) lock.lock();
    return writer_.Write(outputs_.bytes().first(4 * block.rows * pitch_),
                         BatchOf(corner), block, sweep_.truth);
  }

 private:
  Shape InWhole(Shape place) const {
    for (int axis = 0; axis < place.size(); ++axis)
      place[axis] += contraction_.box.offset[axis];
    return place;
  }

  // `strip` counts from the block's corner, and `corner` from the box's.
  void JudgeStrip(const Shape& corner, const Rect& strip) {
    const int last = corner.size() - 1;
    const Shape whole = InWhole(corner);
    sums_.Read(strip, facts_);
    facts_.Limits(sweep_.model, limits_);
    ranges_.Follow(BatchOf(whole),
                   {whole[last - 1], whole[last], strip.rows, strip.columns},
                   facts_.sum, limits_);
    actual_.resize(facts_.size());
    for (int64_t i = 0; i < strip.rows; ++i) {
      float* row =
          outputs_.as<float>() + (strip.row + i) * pitch_ + strip.column;
      std::copy_n(row, strip.columns, &actual_[i * strip.columns]);
      // The device's values have been read, so the truth can take their place.
      if (sweep_.truth != nullptr)
        std::copy_n(&ranges_.expected[i * strip.columns], strip.columns, row);
    }
    if (!AllInRange()) MarkElements(corner, strip);
    Shape tile = corner;
    tile[last - 1] /= kTileSide;
    tile[last] /= kTileSide;
    const int64_t first_tile = Ravel(tile, TileGridOf(contraction_));
    if (IsSampledTile(first_tile, std::ssize(sweep_.tiles)) ||
        MayHideAProduct(facts_, limits_)) {
      meter_.Measure(sweep_.model, facts_, limits_, ranges_, actual_,
                     strip.columns, &sweep_.tiles[first_tile]);
    }
  }

  bool AllInRange() const {
    int32_t in_range = 0;
    WithWidestVectors([&, count = facts_.size()]() NPUREF_INLINED {
      int32_t counted = 0;
      for (int64_t i = 0; i < count; ++i) {
        const bool above_low = actual_[i] >= ranges_.low[i];
        const bool below_high = actual_[i] <= ranges_.high[i];
        counted += above_low && below_high ? 1 : 0;
      }
      in_range = counted;
    });
    return in_range == facts_.size();
  }

  void MarkElements(const Shape& corner, const Rect& strip) {
    const int last = corner.size() - 1;
    const Shape& shape = contraction_.box.shape;
    const int64_t first = Ravel(corner, shape);
    for (int64_t i = 0; i < facts_.size(); ++i) {
      if (ranges_.Holds(i, actual_[i])) continue;
      const ErrorModel& model = sweep_.model;
      if (model.MayOverflowUnit(facts_[i])) {
        ++sweep_.unjudged;
        continue;
      }
      if (!std::isfinite(actual_[i]) && model.MayOverflowReduction(facts_[i]))
        continue;
      const int64_t row = i / strip.columns;
      const int64_t column = i % strip.columns;
      int64_t index = first + row * shape[last] + column;
      if (contraction_.pixels) {
        index = Ravel(contraction_.CoordinateOf(Unravel(index, shape)),
                      contraction_.OutputShape());
      }
      sweep_.outside[index] = 1;
    }
  }

  Sweep& sweep_;
  const Contraction& contraction_;
  const int64_t pitch_;
  TrueSums sums_;
  OutputRanges ranges_;
  TileMeter meter_;
  BlockMover reader_;
  BlockMover writer_;
  // The device's outputs for the block, as float32.
  Buffer outputs_;
  // For the strip.
  SumFactLists facts_;
  FloatList limits_;
  FloatList actual_;
};

// The size of equal blocks of whole strips, each of at most about `most`.
int64_t BlockSide(int64_t extent, int64_t most) {
  const int64_t side = CeilDiv(extent, CeilDiv(extent, most));
  return std::min(RoundUp(side, kStripColumns), extent);
}

// Large blocks read the factors least often. With a short K, it matters more
// that the sums stay in the cache. No verdict depends on the choice.
Rect LargestBlock(const Contraction& contraction, int threads) {
  const Shape& shape = contraction.box.shape;
  const bool is_deep = contraction.depth() > 512;
  int64_t side = is_deep ? 512 : 256;
  while (side > 128 && threads > 1 &&
         ElementCount(shape) < 2 * threads * side * side)
    side /= 2;
  const int64_t rows = BlockSide(shape[shape.size() - 2], side);
  const int64_t most_columns = 2 * rows <= side ? 2 * side : side;
  return {.rows = rows, .columns = BlockSide(shape.back(), most_columns)};
}

// One of the threads runs `side_task` first, while the others begin to sweep.
absl::Status SweepOutputs(const Contraction& contraction,
                          const TensorRef& actual, std::byte* truth,
                          absl::FunctionRef<absl::Status()> side_task,
                          ThreadPool* pool, ResidualFindings& findings) {
  const Shape& shape = contraction.box.shape;
  const int last = shape.size() - 1;
  const Rect block = LargestBlock(contraction, ThreadCount(pool));
  NPUREF_ASSIGN_OR_RETURN(const Layout truth_layout,
                          contraction.MatricesLayout(contraction.out_type));
  Sweep sweep = {
      .contraction = contraction,
      .model = ErrorModel::Of(contraction),
      .actual = actual,
      .truth_layout = truth_layout,
      .truth = truth,
      .block_rows = block.rows,
      .block_columns = block.columns,
      .outside = std::vector<uint8_t>(ElementCount(shape)),
      .tiles = std::vector<TileNoise>(ElementCount(TileGridOf(contraction)))};
  Shape blocks = shape;
  blocks[last - 1] = CeilDiv(shape[last - 1], sweep.block_rows);
  blocks[last] = CeilDiv(shape[last], sweep.block_columns);
  std::vector<std::unique_ptr<BlockJudge>> judges(ThreadCount(pool));
  NPUREF_RETURN_IF_ERROR(
      TryParallelFor(pool, 1 + ElementCount(blocks),
                     [&](int64_t task, int worker) -> absl::Status {
                       const DefaultFloatMode float_mode;
                       if (task == 0) return side_task();
                       if (!judges[worker]) {
                         judges[worker] = std::make_unique<BlockJudge>(sweep);
                         NPUREF_RETURN_IF_ERROR(judges[worker]->Allocate());
                       }
                       Shape corner = Unravel(task - 1, blocks);
                       corner[last - 1] *= sweep.block_rows;
                       corner[last] *= sweep.block_columns;
                       return judges[worker]->Run(corner);
                     }));
  findings.outside = std::move(sweep.outside);
  findings.unjudged = sweep.unjudged;
  NPUREF_ASSIGN_OR_RETURN(const std::optional<std::string> tile,
                          FindNoisyTile(contraction, sweep.tiles));
  findings.pattern = tile.value_or("");
  return absl::OkStatus();
}

// Lost k also make the sums smaller, so they are looked for first.
absl::StatusOr<std::optional<std::string>> FindWholeFault(
    const ResidualSample& sample, const LostKTest& lost_k,
    const GainTest& gain) {
  NPUREF_ASSIGN_OR_RETURN(std::optional<std::string> run, lost_k.Find());
  if (run) return run;
  const std::optional<double> surplus = gain.GainIn(sample.actual());
  if (!surplus) return std::nullopt;
  return absl::StrFormat("the whole output, which is on average %.2g%% too %s",
                         100 * std::fabs(*surplus),
                         *surplus > 0 ? "large" : "small");
}

// What the tests of the whole residual find in a sample of the outputs.
struct SampleFindings {
  static absl::StatusOr<SampleFindings> Of(const Contraction& contraction,
                                           const TensorRef& actual) {
    SampleFindings findings;
    if (contraction.depth() == 0) return findings;
    NPUREF_ASSIGN_OR_RETURN(const ResidualSample sample,
                            ResidualSample::Take(contraction, actual));
    const LostKTest lost_k(sample);
    const GainTest gain(sample, lost_k);
    NPUREF_ASSIGN_OR_RETURN(findings.fault,
                            FindWholeFault(sample, lost_k, gain));
    if (findings.fault) return findings;
    NPUREF_ASSIGN_OR_RETURN(findings.sensitivity,
                            Sensitivity::Of(sample, lost_k, gain));
    return findings;
  }

  std::optional<std::string> fault;
  // Unless there is a fault.
  Sensitivity sensitivity;
};

}  // namespace

absl::StatusOr<ResidualFindings> JudgeResidual(const Contraction& contraction,
                                               const TensorRef& actual,
                                               std::byte* truth,
                                               ThreadPool* pool) {
  ResidualFindings findings;
  if (ElementCount(contraction.box.shape) == 0) return findings;
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const OutputMatrices matrices,
                          OutputMatrices::Of(contraction, actual, pool));
  SampleFindings of_sample;
  const auto test_sample = [&]() -> absl::Status {
    NPUREF_ASSIGN_OR_RETURN(of_sample,
                            SampleFindings::Of(contraction, matrices.ref));
    return absl::OkStatus();
  };
  NPUREF_RETURN_IF_ERROR(SweepOutputs(contraction, matrices.ref, truth,
                                      test_sample, pool, findings));
  // A noisy tile says more.
  if (!findings.pattern.empty()) return findings;
  findings.pattern = of_sample.fault.value_or("");
  findings.sensitivity = std::move(of_sample.sensitivity);
  return findings;
}

absl::StatusOr<Sensitivity> SensitivityOf(const Contraction& contraction,
                                          const TensorRef& actual) {
  if (ElementCount(contraction.box.shape) == 0 || contraction.depth() == 0)
    return Sensitivity();
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const OutputMatrices matrices,
                          OutputMatrices::Of(contraction, actual, nullptr));
  NPUREF_ASSIGN_OR_RETURN(const ResidualSample sample,
                          ResidualSample::Take(contraction, matrices.ref));
  const LostKTest lost_k(sample);
  return Sensitivity::Of(sample, lost_k, GainTest(sample, lost_k));
}

}  // namespace npuref
