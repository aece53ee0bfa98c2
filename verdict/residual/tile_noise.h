// Looks for a tile of the output whose errors are far larger than the others'.
//
// The limits of single elements must allow for the worst correct device. But
// one device is equally noisy everywhere, so each tile can be held to the noise
// that the other tiles show.

#ifndef NPUREF_VERDICT_RESIDUAL_TILE_NOISE_H_
#define NPUREF_VERDICT_RESIDUAL_TILE_NOISE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/ops/gemm/contraction.h"
#include "npuref/verdict/residual/error_model.h"
#include "npuref/verdict/residual/float_list.h"
#include "npuref/verdict/residual/output_ranges.h"
#include "npuref/verdict/residual/true_sums.h"

namespace npuref {

inline constexpr int64_t kTileSide = 16;

// Sums over a tile's outputs of squares, each relative to its sum's reach.
struct TileNoise {
  // The outputs that tell something of their sums.
  float count = 0;
  // The errors, and what the roundings after the sum leave of them.
  float error = 0;
  float excess = 0;
  // What is too small to count: see ErrorModel::NoiseFloor.
  float floor = 0;
  // Two things with which an honest error may grow faster than with the reach.
  float limit = 0;
  float size = 0;
};

// Measures the tiles of a strip of at most kTileSide rows.
class TileMeter {
 public:
  // The lists are for the strip. `tiles` has room for its tiles.
  void Measure(const ErrorModel& model, const SumFactLists& facts,
               std::span<const float> limits, const OutputRanges& ranges,
               std::span<const float> actual, int64_t columns,
               TileNoise* tiles);

 private:
  // A run of sums over the rows for each field of TileNoise.
  FloatList column_sums_;
};

// A strip needs measuring only if its first tile is one of those from which the
// usual noise is found, or if its elements' limits leave room for half a
// product.
bool IsSampledTile(int64_t index, int64_t tiles);
bool MayHideAProduct(const SumFactLists& facts, std::span<const float> limits);

// The tiles of a contraction's box, as [batch..., down, across].
Shape TileGridOf(const Contraction& contraction);

// Describes a tile that no correct device would give, if there is one. `tiles`
// is the whole grid, with zeros for those not measured. The caller holds a
// DefaultFloatMode.
absl::StatusOr<std::optional<std::string>> FindNoisyTile(
    const Contraction& contraction, std::span<const TileNoise> tiles);

}  // namespace npuref

#endif  // NPUREF_VERDICT_RESIDUAL_TILE_NOISE_H_
