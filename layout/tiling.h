// Chooses how much of each loop of a box goes into one tile. Only speed depends
// on it.

#ifndef NPUREF_LAYOUT_TILING_H_
#define NPUREF_LAYOUT_TILING_H_

#include <cstdint>

#include "npuref/base/fixed_vector.h"
#include "npuref/kernels/step.h"

namespace npuref {

// Strides in bits, in order of destination stride.
using LoopNest = FixedVector<Loop, kMaxLoops + 1>;

// A band is the least run of tiles that covers a piece of the source whole. Two
// of this size, the one in use and the next, fit an L2 cache.
inline constexpr int64_t kMostBandBytes = 256 << 10;

class Tiling {
 public:
  // `step` has its kernel, widths, padding and streaming. `src_inner` is the
  // loop that is innermost in the source. `moves` is false for a cast.
  Tiling(const Step& step, const LoopNest& loops, int src_inner, bool moves);

  int64_t extent(int loop) const { return tile_[loop]; }
  bool InTile(int loop) const {
    return tile_[loop] > 1 || loop == 0 || loop == src_inner_;
  }
  // How far a tile runs on in the source without a break.
  int64_t SourceRunBits() const {
    return SpanOf(&Loop::src, step_.src_bits).bits;
  }
  // Whether this is a transpose that does best with no stage. Only then may the
  // tile be larger than one.
  bool TransposesDirectly() const;
  // Whether this is a transpose whose columns the kernel can stream.
  bool StreamsColumns() const;
  // Whether a transpose writes more half lines to one set of the L1 cache than
  // it has ways.
  bool WritesAlias() const;

 private:
  // How far a tile runs on without a break on one side, in bits, and the loop
  // whose growth would lengthen that, or -1.
  struct Span {
    int64_t bits;
    int loop;
  };

  int64_t Padded(int loop, int64_t extent) const {
    return loop == 0 ? extent + step_.pad : extent;
  }
  int64_t Volume() const;
  Span SpanOf(int64_t Loop::* stride, int64_t bits) const;
  bool MayGrow(int loop) const;
  bool PrefersLongerReads(int64_t read_bits, int64_t write_bits) const;
  int NextToGrow() const;
  bool IsPlainTranspose() const;
  bool IsWideTranspose() const;
  bool FillsBand() const;
  bool StreamsSplitLines() const;
  bool ReadsAlias() const;
  int64_t MostBytes() const;

  const Step& step_;
  const LoopNest& loops_;
  const int src_inner_;
  const bool moves_;
  FixedVector<int64_t, kMaxLoops + 1> tile_;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_TILING_H_
