#include "npuref/kernels/step.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/kernels/cache.h"
#include "npuref/kernels/nibbles.h"

namespace npuref {
namespace {

using Extents = std::array<int64_t, kTileLoops>;

// A place in a step's walk over its tiles.
class Cursor {
 public:
  Cursor(const Step& step, int64_t tile)
      : src(step.src_offset),
        dst(step.dst_offset),
        fetch(src + step.lookahead),
        step_(step) {
    for (int i = 0; i < kTileLoops; ++i) extents[i] = step.tile[i].extent;
    for (int i = 0; i < step.walks.size(); ++i) {
      const int64_t count = step.walks[i].loop.extent;
      index_[i] = 0;
      if (tile == 0) continue;
      Move(i, tile % count);
      tile /= count;
    }
  }

  void Advance() {
    for (int i = 0; i < step_.walks.size(); ++i) {
      if (index_[i] + 1 < step_.walks[i].loop.extent) return Move(i, 1);
      Move(i, -index_[i]);
    }
  }

  int64_t index(int walk) const { return index_[walk]; }

  int64_t src;
  int64_t dst;
  int64_t fetch;
  Extents extents = {};
  // Set when `extents` changes.
  bool reshaped = false;

 private:
  void Move(int i, int64_t steps) {
    const Step::Walk& walk = step_.walks[i];
    index_[i] += steps;
    src += steps * walk.loop.src;
    dst += steps * walk.loop.dst;
    fetch += steps * walk.fetch;
    if (walk.cuts < 0) return;
    const bool last = index_[i] + 1 == walk.loop.extent;
    const int64_t extent = last ? walk.last : step_.tile[walk.cuts].extent;
    reshaped |= std::exchange(extents[walk.cuts], extent) != extent;
  }

  const Step& step_;
  int64_t index_[kMaxLoops];
};

// Kernels count bytes, or nibbles for 4-bit elements.
int UnitShift(int bits) { return bits == 4 ? 2 : 3; }
int Width(int bits) { return std::max(bits / 8, 1); }

void ZeroBits(std::byte* data, int64_t first, int64_t count) {
  int64_t end = first + count;
  if (first % 8 != 0) data[first / 8] &= std::byte{0x0F};
  if (end % 8 != 0) data[end / 8] &= std::byte{0xF0};
  first = (first + 7) / 8;
  end /= 8;
  if (first < end) std::memset(data + first, 0, end - first);
}

// Joins the loops that continue loops[0] on both sides into one long run.
void JoinRuns(Tile& tile) {
  Loop* loops = tile.loops;
  for (int left = kTileLoops - 1; left > 0; --left) {
    const bool continues = loops[1].src == loops[0].extent * loops[0].src &&
                           loops[1].dst == loops[0].extent * loops[0].dst;
    if (!continues && loops[1].extent != 1) return;
    loops[0].extent *= loops[1].extent;
    std::copy(loops + 2, loops + kTileLoops, loops + 1);
    loops[kTileLoops - 1] = {1, 0, 0};
  }
}

// The walk along which a step's streamed tiles may share cache lines, or -1.
int WalkWithinLines(const Step& step) {
  // A tile of at least a line reaches back only into the one before it.
  const bool reaches_back = step.stream && step.kernel == Kernel::kCopy &&
                            !step.staged && !step.cast_first &&
                            step.tile[1].extent * step.tile[1].dst >= kLineBits;
  for (int i = 0; reaches_back && i < step.walks.size(); ++i) {
    if (step.walks[i].cuts == 1) return i;
  }
  return -1;
}

// The loops that each kernel gets for one shape of tile. Working them out costs
// as much as moving a kilobyte, so they are kept while the shape stays.
class Passes {
 public:
  Passes(const Step& step, const Extents& extents) {
    for (int i = 0; i < kTileLoops; ++i) {
      move.loops[i] = {extents[i], step.tile[i].src >> UnitShift(step.src_bits),
                       step.tile[i].dst >> UnitShift(step.dst_bits)};
    }
    move.pad = step.pad;
    move.width = Width(step.src_bits);
    if (step.kernel == Kernel::kZero) {
      if (step.dst_bits == 4) return;
      move.pad = std::exchange(move.loops[0].extent, 0);
      move.width = Width(step.dst_bits);
      return;
    }
    if (step.dst_bits == 4 && !step.staged) return;
    // A call of the cast kernel needs a long run to pay for itself.
    constexpr int64_t kLongRun = 64;
    casts_directly = step.cast_first && step.kernel == Kernel::kCopy &&
                     !step.staged && !step.stream && step.pad == 0 &&
                     extents[0] >= kLongRun;
    if (casts_directly) return;
    if (Loads(step)) AddLoad(step);
    if (step.staged) AddStore(step);
    move.cold = step.stream && !Loads(step);
    if (step.kernel != Kernel::kTranspose) return;
    Loop* inner = move.loops + step.src_order[0];
    std::rotate(move.loops + 1, inner, inner + 1);
  }

  // Whether tiles are unpacked or cast to scratch before they are moved.
  static bool Loads(const Step& step) {
    return step.cast_first || step.src_bits == 4;
  }

  Tile load = {};
  Tile move = {};
  Tile store = {};
  // Elements in the stage.
  int64_t count = 1;
  // Whether each run of `move` is cast straight from the source to its place.
  bool casts_directly = false;

 private:
  // What is loaded is dense, and in the source's order.
  void AddLoad(const Step& step) {
    if (step.cast_first) move.width = Width(step.dst_bits);
    load = move;
    int64_t stride = move.width;
    for (int i = 0; i < kTileLoops; ++i) {
      Loop& loop = move.loops[step.src_order[i]];
      load.loops[i] = {loop.extent, loop.src, stride};
      loop.src = stride;
      stride *= loop.extent;
    }
    JoinRuns(load);
  }

  // The stage is dense, in the destination's order, with its padding.
  void AddStore(const Step& step) {
    store = move;
    store.loops[0].extent += std::exchange(store.pad, 0);
    store.width = Width(step.dst_bits);
    for (int i = 0; i < kTileLoops; ++i) {
      move.loops[i].dst = count * move.width;
      store.loops[i].src = count * store.width;
      count *= store.loops[i].extent;
    }
    if (!step.diagonal) JoinRuns(store);
  }
};

class TileRunner {
 public:
  TileRunner(const Step& step, const Cast& cast, Bytes src, std::byte* dst,
             StepScratch& scratch, const Cursor& first)
      : step_(step),
        cast_(cast),
        src_(src),
        dst_(dst),
        scratch_(scratch),
        passes_(step, first.extents),
        line_walk_(WalkWithinLines(step)) {}

  void Reshape(const Extents& extents) { passes_ = Passes(step_, extents); }

  // Tells the kernel what lies around the tile at the cursor.
  void LookAround(const Cursor& at) {
    Tile& tile = passes_.move;
    if (step_.lookahead != 0)
      tile.upcoming = reinterpret_cast<uintptr_t>(src_.data()) + at.fetch / 8;
    if (line_walk_ < 0) return;
    tile.has_earlier_part = at.index(line_walk_) > 0;
    tile.has_later_part =
        at.index(line_walk_) + 1 < step_.walks[line_walk_].loop.extent;
  }

  // Moves the tile at these offsets.
  void Run(int64_t from, int64_t to) {
    if (step_.kernel == Kernel::kZero) return Zero(to);
    if (step_.dst_bits == 4 && !step_.staged)
      return CopyNibbles(passes_.move, src_.data(), from / 4, dst_, to / 4);
    if (passes_.casts_directly) return CastRuns(from, to);
    const Bytes src =
        Passes::Loads(step_) ? Load(from) : src_.subspan(from / 8);
    if (!step_.staged) return Move(src, dst_ + to / 8, step_.stream);
    Move(src, scratch_.stage[0], false);
    Store(to);
  }

 private:
  void Zero(int64_t at) const {
    const Tile& tile = passes_.move;
    if (step_.dst_bits != 4) return CopyRuns(tile, dst_, dst_ + at / 8, false);
    ForEachRunOffset(tile, [&](int64_t /*from*/, int64_t to) {
      ZeroBits(dst_, at + 4 * to, 4 * tile.loops[0].extent);
    });
  }

  void CastRuns(int64_t from, int64_t to) const {
    const Tile& runs = passes_.move;
    ForEachRunOffset(runs, [&](int64_t src, int64_t dst) {
      CastElements(cast_, src_.data() + from / 8 + src, runs.loops[0].extent,
                   dst_ + to / 8 + dst);
    });
  }

  // The move fetches as many bytes as a cast leaves it, and this the others.
  // Memory then has work during both.
  void FetchSurplus(int64_t elements) {
    const int64_t surplus = elements * (step_.src_bits - step_.dst_bits) / 8;
    if (surplus <= 0) return;
    for (int64_t i = 0; i < surplus; i += kLine)
      FetchLine(passes_.move.upcoming + i);
    passes_.move.upcoming += surplus;
  }

  Bytes Load(int64_t at) {
    const Tile& runs = passes_.load;
    std::byte* stage = scratch_.stage[1];
    if (step_.cast_first) {
      ForEachRunOffset(runs, [&](int64_t from, int64_t to) {
        if (step_.lookahead != 0) FetchSurplus(runs.loops[0].extent);
        CastElements(cast_, src_.data() + at / 8 + from, runs.loops[0].extent,
                     stage + to);
      });
    } else {
      UnpackNibbles(runs, src_.data(), at / 4, stage);
    }
    return scratch_.stage[1];
  }

  void Move(Bytes src, std::byte* dst, bool stream) const {
    const Tile& tile = passes_.move;
    if (step_.kernel == Kernel::kCopy)
      return CopyRuns(tile, src.data(), dst, stream);
    if (step_.kernel == Kernel::kGather) return Gather(tile, src.data(), dst);
    Transpose(tile, src.data(), src.data() + src.size(), dst, stream);
  }

  void Store(int64_t at) const {
    const Tile& out = passes_.store;
    const std::byte* staged = scratch_.stage[0];
    if (!cast_.IsMove() && !step_.cast_first) {
      CastElements(cast_, staged, passes_.count, scratch_.stage[1]);
      staged = scratch_.stage[1];
    }
    if (step_.diagonal) {
      WriteDiagonals(out, staged, dst_ + at / 8);
    } else if (step_.dst_bits == 4) {
      PackNibbles(out, staged, dst_, at / 4);
    } else if (out.loops[0].dst == out.width) {
      CopyRuns(out, staged, dst_ + at / 8, step_.stream);
    } else {
      Gather(out, staged, dst_ + at / 8);
    }
  }

  const Step& step_;
  const Cast& cast_;
  const Bytes src_;
  std::byte* const dst_;
  StepScratch& scratch_;
  Passes passes_;
  const int line_walk_;
};

}  // namespace

int64_t Step::TaskCount() const {
  int64_t tiles = 1;
  for (const Walk& walk : walks) tiles *= walk.loop.extent;
  return tiles / tiles_per_task;
}

void RunStep(const Step& step, const Cast& cast, int64_t begin, int64_t end,
             Bytes src, std::byte* dst, StepScratch& scratch) {
  const DefaultFloatMode float_mode;
  Cursor at(step, begin * step.tiles_per_task);
  TileRunner runner(step, cast, src, dst, scratch, at);
  for (int64_t task = begin; task < end; ++task) {
    if (step.clear != 0) ZeroBits(dst, at.dst, step.clear);
    for (int64_t tile = 0; tile < step.tiles_per_task; ++tile) {
      if (std::exchange(at.reshaped, false)) runner.Reshape(at.extents);
      runner.LookAround(at);
      runner.Run(at.src, at.dst);
      at.Advance();
    }
  }
  if (step.stream) FinishStreaming();
}

}  // namespace npuref
