// The executor of layout plans. A plan is a list of steps, each of which moves
// one strided box, tile by tile. A step is plain data, and running it needs
// nothing but the caller's scratch.

#ifndef NPUREF_KERNELS_STEP_H_
#define NPUREF_KERNELS_STEP_H_

#include <cstddef>
#include <cstdint>

#include "npuref/base/fixed_vector.h"
#include "npuref/base/tensor_view.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/tile.h"

namespace npuref {

inline constexpr int kMaxLoops = 24;

// A staged tile holds at most this many bytes on either side of its cast.
inline constexpr int64_t kStageBytes = 16 << 10;

struct StepScratch {
  alignas(64) std::byte stage[2][kStageBytes];
};

enum class Kernel : uint8_t { kZero, kCopy, kTranspose, kGather };

// Strides and offsets count bits, so that 4-bit elements need no special case.
struct Step {
  // A loop over tiles. If it steps along a loop of the tile itself, `cuts` is
  // that loop and `last` is its extent in the final tile.
  struct Walk {
    Loop loop;
    int cuts = -1;
    int64_t last = 0;
    // The stride of the place that a lookahead fetches.
    int64_t fetch = 0;
  };

  Kernel kernel = Kernel::kCopy;
  // Bits in an element. Without a cast, several may be moved as one.
  int src_bits = 8;
  int dst_bits = 8;
  int64_t src_offset = 0;
  int64_t dst_offset = 0;

  // In order of destination stride. Unused loops have extent 1.
  Loop tile[kTileLoops] = {};
  // The loops of `tile` in order of source stride.
  int src_order[kTileLoops] = {0, 1, 2, 3};
  // Zero elements that follow each run of tile[0].
  int64_t pad = 0;
  // Innermost first.
  FixedVector<Walk, kMaxLoops> walks;

  // Each tile is cast into scratch as it is read, and moved from there.
  bool cast_first = false;
  // Each tile is put together in scratch, cast if it has not been, and then
  // written out.
  bool staged = false;
  // Each staged run is written as the diagonal of a square of zeros.
  bool diagonal = false;
  // The output is too large for the cache, and is written past it.
  bool stream = false;
  // If not 0, the source is fetched in order of address, from this far ahead.
  int64_t lookahead = 0;

  // A task is this many tiles. If `clear` is not 0, each task starts by zeroing
  // that many bits from its first tile on.
  int64_t tiles_per_task = 1;
  int64_t clear = 0;
  // Whether tasks may run at the same time: false if two may share a byte.
  bool parallel = true;

  int64_t TaskCount() const;
};

// Runs tasks [begin, end) of a step. `src` is the whole source buffer.
void RunStep(const Step& step, const Cast& cast, int64_t begin, int64_t end,
             Bytes src, std::byte* dst, StepScratch& scratch);

}  // namespace npuref

#endif  // NPUREF_KERNELS_STEP_H_
