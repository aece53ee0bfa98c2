#include "npuref/kernels/step.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "npuref/base/float_mode.h"
#include "npuref/kernels/nibbles.h"

namespace npuref {
namespace {

// A place in a step's walk over its tiles.
class Cursor {
 public:
  Cursor(const Step& step, int64_t tile)
      : src(step.src_offset), dst(step.dst_offset), step_(step) {
    for (int i = 0; i < kTileLoops; ++i) extent[i] = step.tile[i].extent;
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

  int64_t src;
  int64_t dst;
  int64_t extent[kTileLoops];

 private:
  void Move(int i, int64_t steps) {
    const Step::Walk& walk = step_.walks[i];
    index_[i] += steps;
    src += steps * walk.loop.src;
    dst += steps * walk.loop.dst;
    if (walk.cuts < 0) return;
    const bool last = index_[i] + 1 == walk.loop.extent;
    extent[walk.cuts] = last ? walk.last : step_.tile[walk.cuts].extent;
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

class TileRunner {
 public:
  TileRunner(const Step& step, const Cast& cast, Bytes src, std::byte* dst,
             StepScratch& scratch)
      : step_(step), cast_(cast), src_(src), dst_(dst), scratch_(scratch) {}

  void Run(const Cursor& at) const {
    Tile tile;
    for (int i = 0; i < kTileLoops; ++i) {
      tile.loops[i] = {at.extent[i],
                       step_.tile[i].src >> UnitShift(step_.src_bits),
                       step_.tile[i].dst >> UnitShift(step_.dst_bits)};
    }
    tile.pad = step_.pad;
    tile.width = Width(step_.src_bits);
    if (step_.kernel == Kernel::kZero) return Zero(tile, at.dst);
    if (step_.dst_bits == 4 && !step_.staged) {
      return CopyNibbles(tile, src_.data(), at.src / 4, dst_, at.dst / 4);
    }
    const bool loads = step_.cast_first || step_.src_bits == 4;
    const Bytes src = loads ? Load(tile, at.src) : src_.subspan(at.src / 8);
    if (step_.staged) return Stage(tile, src, at.dst);
    Move(tile, src, dst_ + at.dst / 8, step_.stream);
  }

 private:
  void Zero(Tile tile, int64_t at) const {
    if (step_.dst_bits == 4) {
      return ForEachRunOffset(tile, [&](int64_t /*from*/, int64_t to) {
        ZeroBits(dst_, at + 4 * to, 4 * tile.loops[0].extent);
      });
    }
    tile.pad = std::exchange(tile.loops[0].extent, 0);
    tile.width = Width(step_.dst_bits);
    CopyRuns(tile, dst_, dst_ + at / 8, false);
  }

  void Move(Tile tile, Bytes src, std::byte* dst, bool stream) const {
    if (step_.kernel == Kernel::kCopy) {
      return CopyRuns(tile, src.data(), dst, stream);
    }
    if (step_.kernel == Kernel::kGather) return Gather(tile, src.data(), dst);
    Loop* inner = tile.loops + step_.src_order[0];
    std::rotate(tile.loops + 1, inner, inner + 1);
    Transpose(tile, src.data(), src.data() + src.size(), dst);
  }

  // Unpacks or casts a tile to scratch, dense and in the source's order, and
  // points `tile` there.
  Bytes Load(Tile& tile, int64_t at) const {
    if (step_.cast_first) tile.width = Width(step_.dst_bits);
    Tile runs = tile;
    int64_t stride = tile.width;
    for (int i = 0; i < kTileLoops; ++i) {
      Loop& loop = tile.loops[step_.src_order[i]];
      runs.loops[i] = {loop.extent, loop.src, stride};
      loop.src = stride;
      stride *= loop.extent;
    }
    JoinRuns(runs);
    std::byte* stage = scratch_.stage[1];
    if (step_.cast_first) {
      ForEachRunOffset(runs, [&](int64_t from, int64_t to) {
        CastElements(cast_, src_.data() + at / 8 + from, runs.loops[0].extent,
                     stage + to);
      });
    } else {
      UnpackNibbles(runs, src_.data(), at / 4, stage);
    }
    return scratch_.stage[1];
  }

  // The stage is dense, in the destination's order, with its padding.
  void Stage(Tile tile, Bytes src, int64_t at) const {
    Tile out = tile;
    out.loops[0].extent += std::exchange(out.pad, 0);
    out.width = Width(step_.dst_bits);
    int64_t count = 1;
    for (int i = 0; i < kTileLoops; ++i) {
      tile.loops[i].dst = count * tile.width;
      out.loops[i].src = count * out.width;
      count *= out.loops[i].extent;
    }
    Move(tile, src, scratch_.stage[0], false);
    const std::byte* staged = scratch_.stage[0];
    if (!cast_.IsMove() && !step_.cast_first) {
      CastElements(cast_, staged, count, scratch_.stage[1]);
      staged = scratch_.stage[1];
    }
    if (step_.diagonal) return WriteDiagonals(out, staged, dst_ + at / 8);
    JoinRuns(out);
    if (step_.dst_bits == 4) {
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
  const TileRunner runner(step, cast, src, dst, scratch);
  Cursor at(step, begin * step.tiles_per_task);
  for (int64_t task = begin; task < end; ++task) {
    if (step.clear != 0) ZeroBits(dst, at.dst, step.clear);
    for (int64_t tile = 0; tile < step.tiles_per_task; ++tile) {
      runner.Run(at);
      at.Advance();
    }
  }
  if (step.stream) FinishStreaming();
}

}  // namespace npuref
