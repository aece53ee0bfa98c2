#include "npuref/ops/gemm/product.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/block_mover.h"
#include "npuref/ops/gemm/tile_summer.h"

namespace npuref {
namespace {

struct ProductJob {
  const Contraction& contraction;
  // If not null, the finished sums, which only need the epilogue and the cast.
  const TensorRef* finished_sums;
  const Layout& out;
  std::byte* out_data;
  // Held while writing 4-bit elements, since tiles may meet within a byte.
  std::mutex nibbles;
};

// Whether sums are collected apart from the unit's own, in their float32 or
// int32: because K is summed in parts, or because the exact unit's float64 has
// to be rounded before the epilogue.
bool NeedsTotal(const ProductJob& job) {
  const Contraction& contraction = job.contraction;
  return job.finished_sums != nullptr || contraction.cuts.split_k > 1 ||
         contraction.cuts.scale_block != 0 ||
         (contraction.arithmetic.unit.kind == Unit::kExact &&
          contraction.epilogue.NeedsFloat32());
}

// How the exact unit rounds to float64. After rounding to odd, a cast to a
// narrower type rounds as if it were the only one.
Rounding ExactRounding(const ProductJob& job) {
  const bool is_last_rounding =
      !NeedsTotal(job) && job.contraction.out_type == DataType::kFloat64;
  return is_last_rounding ? job.contraction.out_cast.rounding : Rounding::kOdd;
}

// Finishes one tile at a time, for one thread.
class TileWorker {
 public:
  TileWorker(ProductJob& job, const Blocking& blocking)
      : job_(job),
        contraction_(job.contraction),
        uses_total_(NeedsTotal(job)),
        summer_(contraction_, blocking, ExactRounding(job)),
        type_(uses_total_ ? contraction_.sum_type : summer_.type()),
        pitch_(uses_total_ ? blocking.columns : summer_.pitch()),
        total_bytes_(uses_total_ ? 4 * (blocking.rows + 2) * pitch_ : 0),
        writer_(
            job.out,
            {.type = contraction_.epilogue.ResultType(type_), .pitch = pitch_},
            contraction_.out_cast) {
    if (job.finished_sums != nullptr)
      reader_.emplace(job.finished_sums->layout,
                      BlockMover::Scratch{.type = type_, .pitch = pitch_});
  }

  int64_t ScratchBytes() const { return summer_.ScratchBytes() + total_bytes_; }

  absl::Status Allocate() {
    NPUREF_ASSIGN_OR_RETURN(total_, Buffer::Allocate(total_bytes_));
    return summer_.Allocate();
  }

  // `batch` and `rect` are within the contraction's box.
  absl::Status Run(const Shape& batch, const Rect& rect) {
    const Shape& offset = contraction_.box.offset;
    Shape whole_batch = batch;
    for (int axis = 0; axis < batch.size(); ++axis)
      whole_batch[axis] += offset[axis];
    const Rect tile = {rect.row + offset[batch.size()],
                       rect.column + offset.back(), rect.rows, rect.columns};
    const bool in_place = SumInPlace(batch, rect);
    NPUREF_RETURN_IF_ERROR(
        reader_ ? reader_->Read(job_.finished_sums->bytes, batch, rect, Row(0))
                : Sum(whole_batch, tile));
    for (int64_t i = 0; i < tile.rows; ++i) {
      contraction_.epilogue.Apply(whole_batch, tile.row + i, tile.column,
                                  tile.columns, type_, Row(i), summer_.row());
    }
    if (in_place) return absl::OkStatus();
    std::unique_lock lock(job_.nibbles, std::defer_lock);
    if (Bits(job_.out.type()) == 4) lock.lock();
    return writer_.Write({Row(0), Row(tile.rows)}, batch, rect, job_.out_data);
  }

 private:
  std::byte* Row(int64_t i) {
    return uses_total_ ? total_.data() + ByteSize(type_, i * pitch_)
                       : summer_.sums() + ByteSize(type_, i * summer_.pitch());
  }

  // Where the output is rows of the sums' own type, points the summer at them.
  bool SumInPlace(const Shape& batch, const Rect& rect) {
    const Layout& out = job_.out;
    const bool in_place =
        !uses_total_ && type_ == contraction_.sum_type && out.type() == type_ &&
        contraction_.epilogue.ResultType(type_) == type_ && HasPlainRows(out) &&
        rect.columns % GemmPanelWidth() == 0;
    Shape first = batch;
    first.push_back(rect.row);
    first.push_back(rect.column);
    summer_.Redirect(in_place
                         ? job_.out_data + ByteSize(type_, *out.Offset(first))
                         : nullptr,
                     in_place ? out.storage_shape().back() : 0);
    return in_place;
  }

  absl::Status Sum(const Shape& batch, const Rect& tile) {
    const CutsOfK& cuts = contraction_.cuts;
    const int64_t begin = contraction_.k_begin;
    const int64_t end = contraction_.k_end;
    int64_t k = begin;
    do {
      const int64_t next = std::min(
          end, cuts.scale_block != 0 ? RoundUp(k + 1, cuts.scale_block)
                                     : k + CeilDiv(end - begin, cuts.split_k));
      NPUREF_RETURN_IF_ERROR(
          summer_.Sum(batch, tile, k, next, /*with_bias=*/k == begin));
      if (uses_total_) AddPart(batch, tile, k, k == begin);
      k = next;
    } while (k < end);
    return absl::OkStatus();
  }

  // Adds the summer's sums, which start at `k`, to the total.
  void AddPart(const Shape& batch, const Rect& tile, int64_t k, bool first) {
    const int64_t count = tile.columns;
    const bool scaled =
        contraction_.cuts.scale_block != 0 && contraction_.depth() != 0;
    auto* b_scales = reinterpret_cast<float*>(Row(tile.rows));
    if (scaled)
      contraction_.b.block_scale->Expand(batch, k, tile.column, count,
                                         b_scales);
    for (int64_t i = 0; i < tile.rows; ++i) {
      std::byte* part = first && !scaled ? Row(i) : Row(tile.rows + 1);
      CastElements(
          {summer_.type(), type_},
          summer_.sums() + ByteSize(summer_.type(), i * summer_.pitch()), count,
          part);
      if (part == Row(i)) continue;
      if (type_ == DataType::kInt32) {
        for (int64_t j = 0; j < count; ++j)
          reinterpret_cast<uint32_t*>(Row(i))[j] +=
              reinterpret_cast<uint32_t*>(part)[j];
        continue;
      }
      auto* values = reinterpret_cast<float*>(part);
      auto* total = reinterpret_cast<float*>(Row(i));
      if (scaled) {
        float a_scale = 0;
        contraction_.a.block_scale->Expand(batch, tile.row + i, k, 1, &a_scale);
        for (int64_t j = 0; j < count; ++j) values[j] *= a_scale * b_scales[j];
        if (first) std::fill_n(total, count, 0.0F);
      }
      for (int64_t j = 0; j < count; ++j) {
        const float sum = total[j] + values[j];
        total[j] = std::isnan(sum) ? NAN : sum;
      }
    }
  }

  ProductJob& job_;
  const Contraction& contraction_;
  const bool uses_total_;
  TileSummer summer_;
  const DataType type_;
  const int64_t pitch_;
  // The sum of the parts of K, and two spare rows.
  const int64_t total_bytes_;
  Buffer total_;
  BlockMover writer_;
  std::optional<BlockMover> reader_;
};

// Large tiles pack least often. They shrink until they fit the scratch, and
// until they share out evenly over the threads.
Blocking ChooseBlocking(ProductJob& job, int64_t batches, int64_t rows,
                        int64_t columns, int threads) {
  // Room for a thread's stack and plans, beside what TileWorker counts.
  constexpr int64_t kOverhead = 192 << 10;
  // Beyond this, the sums fall out of the cache between one block of K and the
  // next.
  constexpr int64_t kTileBytes = 6 << 20;
  constexpr int64_t kProductsPerWakeUp = 1 << 21;
  const int64_t budget =
      std::min<int64_t>(kMaxScratchBytes / threads - kOverhead, kTileBytes);
  int64_t down = 1;
  int64_t across = 1;
  while (true) {
    const Blocking blocking = Blocking::For(
        job.contraction, std::min(rows, RoundUp(CeilDiv(rows, down), 16)),
        std::min(columns, RoundUp(CeilDiv(columns, across), 64)));
    const int64_t tasks = batches * CeilDiv(rows, blocking.rows) *
                          CeilDiv(columns, blocking.columns);
    const bool shared_out =
        tasks % threads == 0 || tasks >= 4L * threads ||
        CappedProduct(blocking.rows * blocking.columns,
                      job.contraction.depth()) < kProductsPerWakeUp;
    const bool may_halve_rows = blocking.rows > 16;
    if ((shared_out && TileWorker(job, blocking).ScratchBytes() <= budget) ||
        (!may_halve_rows && blocking.columns <= 64)) {
      return blocking;
    }
    int64_t& parts = may_halve_rows && (blocking.rows > blocking.columns ||
                                        blocking.columns <= 64)
                         ? down
                         : across;
    parts += 1 + parts / 8;
  }
}

absl::Status RunTiles(ProductJob job, ThreadPool* pool) {
  Shape tiles = job.contraction.box.shape;
  if (ElementCount(tiles) == 0) return absl::OkStatus();
  const int last = tiles.size() - 1;
  const int64_t rows = tiles[last - 1];
  const int64_t columns = tiles[last];
  const Blocking blocking =
      ChooseBlocking(job, ElementCount(tiles) / rows / columns, rows, columns,
                     ThreadCount(pool));
  tiles[last - 1] = CeilDiv(rows, blocking.rows);
  tiles[last] = CeilDiv(columns, blocking.columns);
  std::vector<std::unique_ptr<TileWorker>> workers(ThreadCount(pool));
  return TryParallelFor(
      pool, ElementCount(tiles), [&](int64_t task, int worker) -> absl::Status {
        const DefaultFloatMode float_mode;
        if (!workers[worker]) {
          workers[worker] = std::make_unique<TileWorker>(job, blocking);
          NPUREF_RETURN_IF_ERROR(workers[worker]->Allocate());
        }
        Shape batch = Unravel(task, tiles);
        const int64_t row = batch[last - 1] * blocking.rows;
        const int64_t column = batch[last] * blocking.columns;
        batch.pop_back();
        batch.pop_back();
        return workers[worker]->Run(
            batch, {row, column, std::min(blocking.rows, rows - row),
                    std::min(blocking.columns, columns - column)});
      });
}

}  // namespace

absl::Status RunProduct(const Contraction& contraction, const Layout& out,
                        std::byte* out_data, ThreadPool* pool) {
  return RunTiles(
      {.contraction = contraction, .out = out, .out_data = out_data}, pool);
}

absl::StatusOr<Tensor> RunProduct(const Contraction& contraction,
                                  ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          contraction.OutputLayout(contraction.out_type));
  NPUREF_ASSIGN_OR_RETURN(const Layout matrices,
                          contraction.MatricesLayout(contraction.out_type));
  NPUREF_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(
      RunProduct(contraction, matrices, out.bytes().data(), pool));
  return out;
}

absl::Status FinishSums(const Contraction& contraction, const TensorRef& sums,
                        const Layout& out, std::byte* out_data,
                        ThreadPool* pool) {
  return RunTiles({.contraction = contraction,
                   .finished_sums = &sums,
                   .out = out,
                   .out_data = out_data},
                  pool);
}

}  // namespace npuref
