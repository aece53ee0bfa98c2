#include "npuref/layout/schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace npuref {
namespace {

// An output of this size would push its own input out of the cache.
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
    }
    GrowTile();
    Emit();
    if (step_.kernel != Kernel::kZero) ChooseStages();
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

  int64_t Padded(int loop, int64_t extent) const {
    return loop == 0 ? extent + step_.pad : extent;
  }

  // How far a tile runs on without a break on one side, in bits, and the loop
  // whose growth would lengthen that, or -1.
  struct Span {
    int64_t bits;
    int loop;
  };
  Span SpanOf(int64_t Loop::* stride, int64_t bits) const {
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

  bool InTile(int loop) const {
    return tile_[loop] > 1 || loop == 0 || loop == src_inner_;
  }

  bool MayGrow(int loop) const {
    if (tile_[loop] == loops_[loop].extent) return false;
    int used = 0;
    for (int i = 0; i < loops_.size(); ++i) used += InTile(i) ? 1 : 0;
    return InTile(loop) || used < kTileLoops;
  }

  // The loop that lengthens the shorter of the two spans, else any that can
  // grow.
  int NextToGrow() const {
    const Span src = SpanOf(&Loop::src, step_.src_bits);
    const Span dst = SpanOf(&Loop::dst, step_.dst_bits);
    // Tiles follow each other in the source's order, where long reads pay most.
    // Writes that alias are the exception.
    const bool src_is_short =
        WritesAlias() ? 4 * src.bits < dst.bits : src.bits < 4 * dst.bits;
    if (src.loop >= 0 && (dst.loop < 0 || src_is_short)) return src.loop;
    if (dst.loop >= 0) return dst.loop;
    for (int i = 0; i < loops_.size(); ++i) {
      if (MayGrow(i)) return i;
    }
    return -1;
  }

  // Memory is fastest in long unbroken pieces, so the tile doubles on the side
  // where they are shorter until it fills the stage.
  void GrowTile() {
    tile_ = FixedVector<int64_t, kMaxLoops + 1>(loops_.size(), 1);
    if (step_.pad != 0 || step_.diagonal) tile_[0] = loops_[0].extent;
    const int64_t most =
        kStageBytes * 8 / std::max({step_.src_bits, step_.dst_bits, 8});
    int64_t volume = Padded(0, tile_[0]);
    for (int loop = NextToGrow(); loop >= 0; loop = NextToGrow()) {
      const int64_t others = volume / tile_[loop];
      const int64_t extent = loops_[loop].extent;
      // Take the whole loop rather than leave a sliver of it.
      int64_t next = 3 * tile_[loop] >= extent ? extent : 2 * tile_[loop];
      if (others * next > most) next = 2 * tile_[loop];
      if (next > extent || others * next > most) return;
      tile_[loop] = next;
      volume = others * next;
    }
  }

  void Emit() {
    int used = 0;
    std::ranges::fill(step_.tile, Loop{1, 0, 0});
    for (int i = 0; i < loops_.size(); ++i) {
      const Loop& loop = loops_[i];
      const int64_t size = tile_[i];
      const int64_t count = CeilDiv(loop.extent, size);
      if (count > 1) {
        step_.walks.push_back({{count, loop.src * size, loop.dst * size},
                               InTile(i) ? used : -1,
                               loop.extent - (count - 1) * size});
      }
      if (InTile(i)) step_.tile[used++] = {size, loop.src, loop.dst};
    }
    std::sort(step_.src_order, step_.src_order + used, [&](int a, int b) {
      return std::pair(step_.tile[a].src, -a) <
             std::pair(step_.tile[b].src, -b);
    });
    if (step_.kernel != Kernel::kZero) {
      std::ranges::sort(step_.walks, {},
                        [](const Step::Walk& w) { return w.loop.src; });
    }
    if (step_.clear == 0) return;
    step_.tiles_per_task = step_.TaskCount();
    step_.walks.push_back({slabs_});
  }

  // Whether the copy kernel can stream the tile's runs as they are.
  bool RunsFillLines() const {
    const int64_t run = step_.tile[0].extent * step_.dst_bits;
    int64_t bits = run | step_.dst_offset;
    for (const Loop& loop : loops_)
      bits |= &loop == loops_.begin() ? 0 : loop.dst;
    return run >= 256 * 8 ||
           (run <= 64 * 8 && bits % (32 * 8) == 0 && step_.tile[1].dst == run);
  }

  // Whether a transpose writes more half lines to one cache set than it has
  // ways.
  bool WritesAlias() const {
    constexpr int64_t kWays = 8;
    constexpr int64_t kWayBits = 4096 * 8;
    return step_.kernel == Kernel::kTranspose &&
           loops_[src_inner_].extent > kWays &&
           loops_[src_inner_].dst % kWayBits == 0;
  }

  void ChooseStages() {
    int64_t bits = step_.dst_bits;
    for (int i = 0; i < loops_.size(); ++i) bits *= Padded(i, loops_[i].extent);
    step_.stream = bits / 8 >= kStreamBytes && step_.clear == 0 &&
                   !step_.diagonal && DstContiguous() && step_.dst_bits != 4;
    // A call of the cast kernel needs a long run to pay for itself.
    step_.cast_first =
        !moves_ && step_.src_bits != 4 &&
        SpanOf(&Loop::src, step_.src_bits).bits >= 64 * step_.src_bits;
    const bool copies = step_.kernel == Kernel::kCopy && step_.pad == 0;
    step_.staged = step_.diagonal || (!moves_ && !step_.cast_first) ||
                   (step_.dst_bits == 4 && !(moves_ && copies)) ||
                   (step_.stream && !(copies && RunsFillLines())) ||
                   WritesAlias();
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
  // Strides in bits, in order of destination stride, and the tile's part of
  // each.
  FixedVector<Loop, kMaxLoops + 1> loops_;
  FixedVector<int64_t, kMaxLoops + 1> tile_;
  int src_inner_ = 0;
  // The loop over the slabs that the box clears.
  Loop slabs_ = {1, 0, 0};
};

}  // namespace

Step Schedule(const Box& box, const Cast& cast) {
  return Scheduler(box, cast).Run();
}

}  // namespace npuref
