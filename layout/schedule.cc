#include "npuref/layout/schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "npuref/layout/tiling.h"

namespace npuref {
namespace {

// An output of this size would push its own input out of the cache. Streaming
// smaller ones gains nothing, and nor does fetching their source ahead.
constexpr int64_t kStreamBytes = 10 << 20;

class Scheduler {
 public:
  Scheduler(const Box& box, const Cast& cast) : moves_(cast.IsMove()) {
    step_.src_bits = Bits(cast.from);
    step_.dst_bits = Bits(cast.to);
    step_.src_offset = box.src * step_.src_bits;
    step_.dst_offset = box.dst * step_.dst_bits;
    step_.pad = box.pad;
    step_.clear = box.clear * step_.dst_bits;
    if (box.zero) step_.kernel = Kernel::kZero;
    for (const Loop& loop : box.loops) {
      loops_.push_back(
          {loop.extent, loop.src * step_.src_bits, loop.dst * step_.dst_bits});
    }
    if (box.clear != 0 && !loops_.empty() && loops_.back().dst == step_.clear) {
      slabs_ = loops_.back();
      loops_.pop_back();
    }
    if (box.clear != 0) UseDiagonals(box.clear);
    if (loops_.empty() || (!DstContiguous() && (box.zero || box.pad != 0)))
      AddUnitRun();
  }

  Step Run() && {
    if (moves_ || step_.kernel == Kernel::kZero) PairNibbles();
    if (step_.kernel != Kernel::kZero) {
      if (moves_) WidenShortRun();
      ChooseKernel();
      step_.stream = Streams();
    }
    const Tiling tiling(step_, loops_, src_inner_, moves_);
    Emit(tiling);
    if (step_.kernel != Kernel::kZero) ChooseStages(tiling);
    if (step_.stream) ChooseLookahead();
    step_.parallel = step_.dst_bits != 4 || TilesStartOnBytes();
    return step_;
  }

 private:
  bool DstContiguous() const { return loops_[0].dst == step_.dst_bits; }
  bool IsRun() const {
    return DstContiguous() && loops_[0].src == step_.src_bits;
  }

  void AddUnitRun() {
    loops_.push_back({1, step_.src_bits, step_.dst_bits});
    std::rotate(loops_.begin(), loops_.end() - 1, loops_.end());
  }

  // A box that is all diagonals of its slab's squares can write their zeros
  // too.
  void UseDiagonals(int64_t slab) {
    if (loops_.empty() || step_.dst_bits == 4) return;
    const int64_t side = DiagonalLength(step_.dst_bits / 8);
    int64_t covered = side;
    for (int i = 0; i < loops_.size(); ++i) {
      if (i > 0 && loops_[i].dst % (side * side * step_.dst_bits) != 0) return;
      covered *= loops_[i].extent;
      if (loops_[0].extent != side ||
          loops_[0].dst != (side + 1) * step_.dst_bits)
        return;
    }
    if (covered != slab) return;
    step_.diagonal = true;
    step_.clear = 0;
    loops_[0].dst = step_.dst_bits;  // In the stage.
    loops_.push_back(std::exchange(slabs_, {1, 0, 0}));
  }

  // Runs of 4-bit elements that start and end on bytes are runs of bytes.
  void PairNibbles() {
    const bool zero = step_.kernel == Kernel::kZero;
    if (step_.dst_bits != 4 || !(zero || IsRun())) return;
    int64_t bits = step_.src_offset | step_.dst_offset | slabs_.src |
                   slabs_.dst | loops_[0].extent * 4 | step_.pad * 4;
    for (int i = 1; i < loops_.size(); ++i)
      bits |= loops_[i].src | loops_[i].dst;
    if (bits % 8 != 0) return;
    step_.src_bits = step_.dst_bits = 8;
    step_.pad /= 2;
    loops_[0] = {loops_[0].extent / 2, 8, 8};
  }

  // A run of a few bytes is better moved as one element.
  void WidenShortRun() {
    const int64_t bits = loops_[0].extent * step_.dst_bits;
    if (!IsRun() || step_.pad != 0 || loops_.size() == 1 ||
        step_.dst_bits == 4 || bits > 64 ||
        !std::has_single_bit<uint64_t>(bits)) {
      return;
    }
    step_.src_bits = step_.dst_bits = static_cast<int>(bits);
    loops_.erase(0);
  }

  void ChooseKernel() {
    for (int i = 0; i < loops_.size(); ++i) {
      if (loops_[i].extent > 1 && (loops_[src_inner_].extent == 1 ||
                                   loops_[i].src < loops_[src_inner_].src)) {
        src_inner_ = i;
      }
    }
    if (DstContiguous() && src_inner_ != 0 &&
        loops_[src_inner_].src == step_.src_bits) {
      step_.kernel = Kernel::kTranspose;
    } else if (IsRun()) {
      src_inner_ = 0;
    } else {
      step_.kernel = Kernel::kGather;
    }
  }

  void Emit(const Tiling& tiling) {
    int used = 0;
    std::ranges::fill(step_.tile, Loop{1, 0, 0});
    for (int i = 0; i < loops_.size(); ++i) {
      const Loop& loop = loops_[i];
      const int64_t size = tiling.extent(i);
      const int64_t count = CeilDiv(loop.extent, size);
      if (count > 1) {
        step_.walks.push_back({{count, loop.src * size, loop.dst * size},
                               tiling.InTile(i) ? used : -1,
                               loop.extent - (count - 1) * size});
      }
      if (tiling.InTile(i)) step_.tile[used++] = {size, loop.src, loop.dst};
    }
    std::sort(step_.src_order, step_.src_order + used, [&](int a, int b) {
      return std::pair(step_.tile[a].src, -a) <
             std::pair(step_.tile[b].src, -b);
    });
    if (step_.kernel != Kernel::kZero) {
      // A store must first read its line, unless it is streamed. The tiles go
      // in the order of whichever side then costs more.
      const bool follows_source =
          step_.stream || step_.src_bits > step_.dst_bits;
      const auto stride = follows_source ? &Loop::src : &Loop::dst;
      std::ranges::sort(step_.walks, {},
                        [&](const Step::Walk& w) { return w.loop.*stride; });
    }
    if (step_.clear == 0) return;
    step_.tiles_per_task = step_.TaskCount();
    step_.walks.push_back({slabs_});
  }

  // Whether the copy kernel can stream the tile's runs as they are.
  bool RunsFillLines() const {
    const int64_t run = (step_.tile[0].extent + step_.pad) * step_.dst_bits;
    int64_t bits = run | step_.dst_offset;
    for (const Loop& loop : loops_)
      bits |= &loop == loops_.begin() ? 0 : loop.dst;
    return (run >= 256 * 8 && step_.pad == 0) ||
           (run <= 64 * 8 && bits % (32 * 8) == 0 && step_.tile[1].dst == run);
  }

  bool Streams() const {
    int64_t bits = (loops_[0].extent + step_.pad) * step_.dst_bits;
    for (int i = 1; i < loops_.size(); ++i) bits *= loops_[i].extent;
    return bits / 8 >= kStreamBytes && step_.clear == 0 && !step_.diagonal &&
           DstContiguous() && step_.dst_bits != 4;
  }

  void ChooseStages(const Tiling& tiling) {
    // A call of the cast kernel needs a long run to pay for itself.
    step_.cast_first = !moves_ && step_.src_bits != 4 &&
                       tiling.SourceRunBits() >= 64 * step_.src_bits;
    if (tiling.TransposesDirectly()) return;
    const bool copies = step_.kernel == Kernel::kCopy;
    const bool copies_nibbles = moves_ && copies && step_.pad == 0;
    const bool streams_as_it_is =
        copies ? RunsFillLines() : step_.cast_first && tiling.StreamsColumns();
    step_.staged = step_.diagonal || (!moves_ && !step_.cast_first) ||
                   (step_.dst_bits == 4 && !copies_nibbles) ||
                   (step_.stream && !streams_as_it_is) || tiling.WritesAlias();
  }

  // Memory is fastest when it is read in order of address, and a tile reads
  // many rows at once. So each band fetches the next, from start to end.
  void ChooseLookahead() {
    int64_t span = step_.src_bits;
    int64_t volume = step_.src_bits;
    for (const Loop& loop : step_.tile) {
      span += (loop.extent - 1) * loop.src;
      volume *= loop.extent;
    }
    for (Step::Walk& walk : step_.walks) walk.fetch = walk.loop.src;
    for (Step::Walk& walk : step_.walks) {
      const int64_t stride = walk.loop.src;
      if (stride >= span) {
        const bool is_dense = 4 * volume >= 3 * stride;
        if (is_dense && stride <= 8 * kMostBandBytes) step_.lookahead = stride;
        return;
      }
      walk.fetch = volume;
      const int64_t size = walk.cuts < 0 ? 1 : step_.tile[walk.cuts].extent;
      const int64_t extent = (walk.loop.extent - 1) * size + walk.last;
      span += (extent - size) * (stride / size);
      volume = volume / size * extent;
    }
  }

  // Whether no two tiles of 4-bit elements can meet within a byte.
  bool TilesStartOnBytes() const {
    int64_t bits = step_.dst_offset;
    for (int i = 1; i < kTileLoops; ++i) bits |= step_.tile[i].dst;
    for (const Step::Walk& walk : step_.walks) bits |= walk.loop.dst;
    return DstContiguous() && bits % 8 == 0;
  }

  const bool moves_;
  Step step_;
  LoopNest loops_;
  int src_inner_ = 0;
  // The loop over the slabs that the box clears.
  Loop slabs_ = {1, 0, 0};
};

}  // namespace

Step Schedule(const Box& box, const Cast& cast) {
  return Scheduler(box, cast).Run();
}

}  // namespace npuref
