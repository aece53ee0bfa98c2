#include "npuref/ops/gemm/tile_summer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/kernels/dot.h"
#include "npuref/kernels/gemm_float64.h"
#include "npuref/kernels/gemm_whole_numbers.h"
#include "npuref/ops/gemm/whole_numbers.h"

namespace npuref {
namespace {

// The size of equal parts, each a multiple of `step` and at most about `most`.
int64_t EvenPart(int64_t extent, int64_t most, int64_t step) {
  extent = std::max<int64_t>(extent, 1);
  return RoundUp(CeilDiv(extent, CeilDiv(extent, most)), step);
}

// Whether the exact unit should first try plain float64. That serves if a sum
// is only needed to float32's precision, and pays if the products are long.
bool TriesFloat64(const Contraction& contraction) {
  // Only two float32 factors have more. With fewer, the exact unit's own kernel
  // sums long runs without error, and is quick.
  constexpr int kShortFractionBits = 30;
  const Arithmetic& arithmetic = contraction.arithmetic;
  return IsFloat(contraction.out_type) && Bits(contraction.out_type) <= 32 &&
         arithmetic.a.fraction_bits + arithmetic.b.fraction_bits >
             kShortFractionBits;
}

// Whether it is worth a look if a float unit's factors are whole numbers. With
// few rows or a short K, narrowing them would cost what it saves.
bool TriesIntegers(const Contraction& contraction, const Blocking& blocking) {
  constexpr int64_t kLeastExtent = 64;
  const Unit::Kind kind = contraction.arithmetic.unit.kind;
  const int64_t shortest =
      std::min({blocking.rows, blocking.columns, blocking.block_depth});
  return (kind == Unit::kFp32 || kind == Unit::kBlockFused) &&
         shortest >= kLeastExtent;
}

// Whether all numbers within `error` of `sum` round alike to float32 and to any
// narrower float, in every mode. They do if they agree up to the bit after
// float32's last.
bool RoundsAlike(double sum, double error) {
  constexpr int kLaterBits = 52 - 24;
  const auto leading_bits = [](double value) {
    return std::bit_cast<uint64_t>(value) >> kLaterBits;
  };
  return leading_bits(sum - error) == leading_bits(sum + error);
}

}  // namespace

Blocking Blocking::For(const Contraction& contraction, int64_t rows,
                       int64_t columns) {
  const Unit& unit = contraction.arithmetic.unit;
  // A block of B, as the kernel reads it, takes half of a 512 KiB L2 cache.
  int64_t elements = 32 << 10;
  if (unit.kind == Unit::kFp32) elements = 64 << 10;
  if (unit.kind == Unit::kInt32) elements = 128 << 10;
  int64_t depth = unit.kind == Unit::kInt32 ? 512 : 256;
  // With few rows, reading B is most of the work, and long runs of it are
  // faster.
  if (rows <= 32 && !contraction.b.IsTransposed()) depth /= 4;
  const int64_t panel = GemmPanelWidth();
  depth = EvenPart(
      contraction.depth(), depth,
      unit.kind == Unit::kBlockFused || unit.span != 0 ? unit.Period() : 32);
  return {.rows = rows,
          .columns = columns,
          .block_depth = depth,
          .block_columns =
              EvenPart(columns, std::max(elements / depth, panel), panel),
          .panel = panel};
}

TileSummer::TileSummer(const Contraction& contraction, const Blocking& blocking,
                       Rounding exact_rounding)
    : contraction_(contraction),
      exact_rounding_(exact_rounding),
      blocking_(blocking),
      kernel_(GemmKernel::Of(contraction.arithmetic.unit.kind)),
      exact_(contraction.arithmetic.unit.kind == Unit::kExact),
      type_(exact_ ? DataType::kFloat64 : contraction.sum_type),
      packed_type_(type_ == DataType::kInt32 ? DataType::kInt8
                                             : DataType::kFloat32),
      // An odd number of cache lines keeps a tile's rows in different cache
      // sets.
      pitch_((RoundUp(RoundUp(blocking.columns, blocking.panel), 16) | 16) *
             (exact_ ? 2 : 1)),
      tries_integers_(TriesIntegers(contraction, blocking)),
      a_(contraction.a, packed_type_),
      b_(contraction.b, packed_type_, blocking.panel) {
  const int64_t depth = blocking.block_depth;
  const auto prepared_bytes = [&](int64_t lines) {
    return std::max(
        kernel_.PreparedBytes(lines, depth),
        tries_integers_ ? WholeNumberKernel().PreparedBytes(lines, depth) : 0);
  };
  const int64_t sizes[kParts] = {
      ByteSize(type_, pitch_),
      4 * pitch_,
      ByteSize(packed_type_, blocking.rows * depth),
      prepared_bytes(blocking.rows),
      ByteSize(packed_type_, blocking.block_columns * depth),
      prepared_bytes(blocking.block_columns),
      ByteSize(type_, blocking.rows * pitch_)};
  for (int part = 0; part < kParts; ++part)
    offsets_[part + 1] = offsets_[part] + RoundUp(sizes[part], 64);
}

int64_t TileSummer::ScratchBytes() const { return offsets_[kParts]; }

absl::Status TileSummer::Allocate() {
  NPUREF_ASSIGN_OR_RETURN(memory_, Buffer::Allocate(ScratchBytes()));
  return absl::OkStatus();
}

void TileSummer::SetStart(const Shape& batch, const Rect& tile,
                          bool with_bias) {
  std::memset(At(kStart), 0, ByteSize(type_, pitch_));
  if (!with_bias || !contraction_.start) return;
  contraction_.start->Expand(batch, 0, tile.column, tile.columns, row());
  CastElements({contraction_.sum_type, type_}, At(kRow), tile.columns,
               At(kStart));
}

absl::Status TileSummer::Sum(const Shape& batch, const Rect& tile,
                             int64_t k_begin, int64_t k_end, bool with_bias) {
  SetStart(batch, tile, with_bias);
  if (tries_integers_ && k_begin < k_end) {
    NPUREF_ASSIGN_OR_RETURN(tries_integers_,
                            SumAsIntegers(batch, tile, k_begin, k_end));
    if (tries_integers_) return absl::OkStatus();
    SetStart(batch, tile, with_bias);
  }
  if (exact_ && TriesFloat64(contraction_)) {
    NPUREF_RETURN_IF_ERROR(
        SumBy(Float64Kernel(), batch, tile, k_begin, k_end).status());
    if (SettleFloat64Sums(tile, k_end - k_begin))
      return FinishExact(batch, tile, k_begin, k_end);
  }
  NPUREF_RETURN_IF_ERROR(SumBy(kernel_, batch, tile, k_begin, k_end).status());
  return exact_ ? FinishExact(batch, tile, k_begin, k_end) : absl::OkStatus();
}

absl::StatusOr<bool> TileSummer::SumAsIntegers(const Shape& batch,
                                               const Rect& tile,
                                               int64_t k_begin, int64_t k_end) {
  // A few factors give most other inputs away, before a whole block is packed.
  constexpr int64_t kGlimpse = 32;
  const Rect glimpse = {.row = tile.row + tile.rows / 2,
                        .column = k_begin,
                        .rows = 1,
                        .columns = std::min(kGlimpse, k_end - k_begin)};
  NPUREF_RETURN_IF_ERROR(a_.Read(batch, glimpse, At(kA)));
  const auto is_whole = [](float value) { return value == std::trunc(value); };
  const std::span<const float> start(At<float>(kStart), tile.columns);
  if (!std::all_of(At<float>(kA), At<float>(kA) + glimpse.columns, is_whole) ||
      !AreWholeNumbers(start))
    return false;

  const WholeNumberBudget budget(contraction_.arithmetic.unit, k_end - k_begin,
                                 start);
  CastElements({.from = DataType::kFloat32, .to = DataType::kInt32}, At(kStart),
               tile.columns, At(kRow));
  std::memcpy(At(kStart), At(kRow), ByteSize(type_, tile.columns));
  NPUREF_ASSIGN_OR_RETURN(
      const bool is_done,
      SumBy(WholeNumberKernel(), batch, tile, k_begin, k_end,
            [&](const GemmBlock& block) { return budget.Admits(block); }));
  for (int64_t i = 0; is_done && i < tile.rows; ++i)
    IntegersToFloats(sums() + ByteSize(type_, i * pitch()), tile.columns);
  return is_done;
}

absl::StatusOr<bool> TileSummer::SumBy(
    const GemmKernel& kernel, const Shape& batch, const Rect& tile,
    int64_t k_begin, int64_t k_end,
    absl::FunctionRef<bool(const GemmBlock&)> admits) {
  const int64_t row_bytes = ByteSize(type_, pitch());
  for (int64_t i = 0; i < tile.rows && k_begin == k_end; ++i)
    std::memcpy(sums() + i * row_bytes, At(kStart),
                exact_ ? row_bytes : ByteSize(type_, tile.columns));
  GemmBlock block = {.m = tile.rows,
                     .a = At(kA),
                     .b = At(kB),
                     .a_prepared = At(kPreparedA),
                     .b_prepared = At(kPreparedB),
                     .sums_pitch = pitch()};
  for (int64_t k = k_begin; k < k_end; k += blocking_.block_depth) {
    block.k = block.a_pitch = std::min(blocking_.block_depth, k_end - k);
    NPUREF_RETURN_IF_ERROR(
        a_.Read(batch, {tile.row, k, tile.rows, block.k}, At(kA)));
    if (kernel.prepare_a != nullptr)
      kernel.prepare_a(contraction_.arithmetic, block);
    for (int64_t j = 0; j < tile.columns; j += blocking_.block_columns) {
      const int64_t columns =
          std::min(blocking_.block_columns, tile.columns - j);
      NPUREF_RETURN_IF_ERROR(
          b_.Read(batch, {k, tile.column + j, block.k, columns}, At(kB)));
      block.n = RoundUp(columns, blocking_.panel);
      block.sums = sums() + ByteSize(type_, j);
      block.start = k == k_begin ? At(kStart) + ByteSize(type_, j) : block.sums;
      block.start_pitch = k == k_begin ? 0 : pitch();
      if (kernel.prepare_b != nullptr)
        kernel.prepare_b(contraction_.arithmetic, block);
      if (!admits(block)) return false;
      kernel.multiply(contraction_.arithmetic, block);
    }
  }
  return true;
}

// Gives Float64Kernel's sums the form of the exact unit's: a second part of 0
// where the first rounds as the true sum does, and otherwise of NaN. False if
// so many are left that the exact unit's own kernel is quicker.
bool TileSummer::SettleFloat64Sums(const Rect& tile, int64_t depth) {
  // A product goes through its block's additions, and then through one for each
  // block. The last factor covers the roundings of the bound itself.
  const int64_t additions = std::min(depth, blocking_.block_depth) +
                            CeilDiv(depth, blocking_.block_depth) + 2;
  const double share = static_cast<double>(additions) * 0x1p-53 * 1.01;
  const double* start = At<double>(kStart);
  int64_t unsettled = 0;
  for (int64_t i = 0; i < tile.rows; ++i) {
    const double* sums = At<double>(kSums) + i * pitch_;
    double* sizes = At<double>(kSums) + i * pitch_ + pitch_ / 2;
    for (int64_t j = 0; j < tile.columns; ++j) {
      const bool is_settled =
          sizes[j] == 0 || !std::isfinite(sums[j]) ||
          RoundsAlike(sums[j], share * (sizes[j] + std::fabs(start[j])));
      sizes[j] = is_settled ? 0 : NAN;
      unsettled += is_settled ? 0 : 1;
    }
  }
  // Summing one again costs about as much as so many sums by that kernel.
  constexpr int64_t kRedoCost = 32;
  return unsettled * kRedoCost <= tile.rows * tile.columns;
}

// Joins the two parts of each sum. Those that they could not hold are summed
// again without error, some at a time.
absl::Status TileSummer::FinishExact(const Shape& batch, const Rect& tile,
                                     int64_t k_begin, int64_t k_end) {
  struct Redo {
    int64_t row;
    int64_t column;
    ExactSum sum;
  };
  constexpr size_t kAtOnce = 512;
  std::vector<Redo> redos;
  double* sums = At<double>(kSums);
  const auto redo = [&](int64_t first, int64_t columns) -> absl::Status {
    if (redos.empty()) return absl::OkStatus();
    const int64_t top = redos.front().row;
    const int64_t panel = blocking_.panel;
    for (int64_t k = k_begin; k < k_end; k += blocking_.block_depth) {
      const int64_t depth = std::min(blocking_.block_depth, k_end - k);
      NPUREF_RETURN_IF_ERROR(
          a_.Read(batch, {tile.row + top, k, redos.back().row + 1 - top, depth},
                  At(kA)));
      NPUREF_RETURN_IF_ERROR(
          b_.Read(batch, {k, tile.column + first, depth, columns}, At(kB)));
      for (auto& [row, column, sum] : redos) {
        const float* a = At<float>(kA) + (row - top) * depth;
        const float* b = At<float>(kB) +
                         (column - first) / panel * panel * depth +
                         column % panel;
        for (int64_t i = 0; i < depth; ++i)
          sum.Add(static_cast<double>(a[i]) * b[i * panel]);
      }
    }
    for (const auto& [row, column, sum] : redos)
      sums[row * pitch_ + column] = sum.Rounded(exact_rounding_);
    redos.clear();
    return absl::OkStatus();
  };
  for (int64_t first = 0; first < tile.columns;
       first += blocking_.block_columns) {
    const int64_t columns =
        std::min(blocking_.block_columns, tile.columns - first);
    for (int64_t i = 0; i < tile.rows; ++i) {
      for (int64_t j = first; j < first + columns; ++j) {
        double& high = sums[i * pitch_ + j];
        const double low = sums[i * pitch_ + j + pitch_ / 2];
        if (!std::isfinite(high)) {
          if (std::isnan(high)) high = NAN;
        } else if (!std::isnan(low)) {
          high = RoundedSum(high, low, exact_rounding_);
        } else {
          redos.emplace_back(Redo{i, j}).sum.Add(At<double>(kStart)[j]);
          if (redos.size() == kAtOnce)
            NPUREF_RETURN_IF_ERROR(redo(first, columns));
        }
      }
    }
    NPUREF_RETURN_IF_ERROR(redo(first, columns));
  }
  return absl::OkStatus();
}

}  // namespace npuref
