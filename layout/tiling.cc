#include "npuref/layout/tiling.h"

#include <algorithm>

#include "npuref/kernels/cache.h"

namespace npuref {

// Memory is fastest in long unbroken pieces, so the tile doubles on the side
// where they are shorter until it is full.
Tiling::Tiling(const Step& step, const LoopNest& loops, int src_inner,
               bool moves)
    : step_(step),
      loops_(loops),
      src_inner_(src_inner),
      moves_(moves),
      tile_(loops.size(), 1) {
  const int64_t most =
      MostBytes() * 8 / std::max({step.src_bits, step.dst_bits, 8});
  if (IsWideTranspose()) {
    // One line from each row, which the kernel fetches a tile ahead.
    tile_[src_inner] = kLineBits / step.src_bits;
    tile_[0] = std::min(loops[0].extent, most / tile_[src_inner]);
    return;
  }
  if (step.pad != 0 || step.diagonal) tile_[0] = loops[0].extent;
  // A short row of the source, such as a filter, is best read whole.
  const int64_t row = loops[src_inner].extent;
  if (step.kernel == Kernel::kTranspose && row <= 64 && Volume() * row <= most)
    tile_[src_inner] = row;
  for (int loop = NextToGrow(); loop >= 0; loop = NextToGrow()) {
    const int64_t others = Volume() / tile_[loop];
    const int64_t extent = loops[loop].extent;
    // Take the whole loop rather than leave a sliver of it.
    int64_t next = 3 * tile_[loop] >= extent ? extent : 2 * tile_[loop];
    if (others * next > most) next = 2 * tile_[loop];
    if (next > extent || others * next > most) return;
    tile_[loop] = next;
  }
}

bool Tiling::TransposesDirectly() const {
  if (!IsPlainTranspose() || WritesAlias()) return false;
  return !step_.stream || StreamsColumns();
}

bool Tiling::StreamsColumns() const {
  const Loop& columns = loops_[src_inner_];
  return step_.kernel == Kernel::kTranspose &&
         columns.extent * step_.dst_bits >= kLineBits / 2 &&
         AreStreamedColumns(Padded(0, loops_[0].extent), step_.dst_bits / 8,
                            columns.dst / 8);
}

// Each tile costs about as much as moving a kilobyte more.
int64_t Tiling::MostBytes() const {
  if (!IsPlainTranspose() || IsWideTranspose())
    return ReadsAlias() ? kStageBytes / 2 : kStageBytes;
  if (!TransposesDirectly()) return kStageBytes;
  // A long band goes straight through the cache, and need not fit in it.
  const int64_t longer = std::max(loops_[0].extent, loops_[src_inner_].extent);
  return longer * step_.dst_bits > kLineBits ? 4 * kStageBytes : kStageBytes;
}

int64_t Tiling::Volume() const {
  int64_t volume = 1;
  for (int i = 0; i < loops_.size(); ++i) volume *= Padded(i, tile_[i]);
  return volume;
}

Tiling::Span Tiling::SpanOf(int64_t Loop::* stride, int64_t bits) const {
  const bool is_dst = stride == &Loop::dst;
  for (int i = 0; i < loops_.size(); ++i) {
    if (loops_[i].*stride != bits) continue;
    const int64_t extent = is_dst ? Padded(i, tile_[i]) : tile_[i];
    if (tile_[i] < loops_[i].extent)
      return {bits * extent, MayGrow(i) ? i : -1};
    if (extent == 1) continue;
    bits *= extent;
    i = -1;
  }
  return {bits, -1};
}

bool Tiling::MayGrow(int loop) const {
  if (tile_[loop] == loops_[loop].extent) return false;
  int used = 0;
  for (int i = 0; i < loops_.size(); ++i) used += InTile(i) ? 1 : 0;
  return InTile(loop) || used < kTileLoops;
}

// Long reads pay most, unless writes alias or split lines.
bool Tiling::PrefersLongerReads(int64_t read_bits, int64_t write_bits) const {
  if (WritesAlias() || StreamsSplitLines()) return 4 * read_bits < write_bits;
  // Sixteen lines in a row stream at full speed, and more only add source rows.
  // Four are enough where more rows could no longer be fetched ahead.
  if (step_.stream && step_.kernel == Kernel::kCopy)
    return write_bits >= (FillsBand() ? 4 : 16) * kLineBits;
  return read_bits < 4 * write_bits;
}

// The loop that lengthens the shorter of the two spans, else any that can grow.
int Tiling::NextToGrow() const {
  const Span src = SpanOf(&Loop::src, step_.src_bits);
  const Span dst = SpanOf(&Loop::dst, step_.dst_bits);
  if (src.loop >= 0 && (dst.loop < 0 || PrefersLongerReads(src.bits, dst.bits)))
    return src.loop;
  if (dst.loop >= 0) return dst.loop;
  for (int i = 0; i < loops_.size(); ++i) {
    if (MayGrow(i)) return i;
  }
  return -1;
}

bool Tiling::IsPlainTranspose() const {
  return step_.kernel == Kernel::kTranspose && moves_ && !step_.diagonal &&
         step_.dst_bits != 4;
}

// Whether both sides are several cache lines long.
bool Tiling::IsWideTranspose() const {
  return IsPlainTranspose() && step_.pad == 0 &&
         loops_[0].extent * step_.dst_bits > kLineBits &&
         loops_[src_inner_].extent * step_.src_bits > 2 * kLineBits;
}

bool Tiling::WritesAlias() const {
  constexpr int64_t kWays = 8;
  constexpr int64_t kWayBits = 4096 * 8;
  return step_.kernel == Kernel::kTranspose &&
         loops_[src_inner_].extent > kWays &&
         loops_[src_inner_].dst % kWayBits == 0;
}

// Whether the rows of the source that a copy's tile reads fit a band, and twice
// as many would not.
bool Tiling::FillsBand() const {
  if (loops_.size() < 2) return false;
  const int64_t bytes = tile_[1] * loops_[1].src / 8;
  return bytes <= kMostBandBytes && 2 * bytes > kMostBandBytes;
}

// Whether a streamed copy's pieces end within lines, which it must read first.
bool Tiling::StreamsSplitLines() const {
  return step_.stream && step_.kernel == Kernel::kCopy &&
         std::any_of(loops_.begin() + 1, loops_.end(), [](const Loop& loop) {
           return loop.dst % (kLineBits / 2) != 0;
         });
}

// Whether a copy reads half lines from rows that meet in the L2 cache's sets.
bool Tiling::ReadsAlias() const {
  constexpr int64_t kHalfWayBits = (32 << 10) * 8;
  return step_.kernel == Kernel::kCopy && loops_.size() > 1 &&
         loops_[0].extent * step_.src_bits == kLineBits / 2 &&
         loops_[1].src % kHalfWayBits == 0;
}

}  // namespace npuref
