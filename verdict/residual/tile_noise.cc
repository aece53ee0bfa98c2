#include "npuref/verdict/residual/tile_noise.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/widest.h"
#include "npuref/verdict/residual/lines.h"

namespace npuref {
namespace {

constexpr float TileNoise::* kNoiseFields[] = {
    &TileNoise::count, &TileNoise::error, &TileNoise::excess,
    &TileNoise::floor, &TileNoise::limit, &TileNoise::size};

// Fewer independent errors than this say nothing of a tile's noise.
constexpr double kLeastErrors = 4;
// With fewer tiles, the median may be the faulty one.
constexpr size_t kLeastTiles = 3;
// So many tiles are enough to find their median.
constexpr int64_t kTilesForMedian = 512;
// The factors of no more tiles are read.
constexpr size_t kMostSuspects = 16;

double RootMeanSquare(const TileNoise& tile, float TileNoise::* field) {
  return std::sqrt(double{tile.*field} / tile.count);
}

// The noise of the usual tile, and what it allows the others.
class UsualNoise {
 public:
  // There must be at least one tile.
  UsualNoise(const std::vector<const TileNoise*>& tiles, size_t all_tiles)
      : log_odds_(std::log(static_cast<double>(all_tiles) / kChanceOfEachTest)),
        error_(Median(tiles, &TileNoise::error)),
        limit_(Median(tiles, &TileNoise::limit)),
        size_(Median(tiles, &TileNoise::size)) {}

  double error() const { return error_; }

  // For a tile with so many independent errors.
  double Allowed(const TileNoise& tile, double errors) const {
    // Laurent and Massart's bound on the mean of squared normal errors.
    const double odds = log_odds_ / errors;
    const double by_chance = std::sqrt(1 + 2 * std::sqrt(odds) + 2 * odds);
    // The median is itself measured. And a rounding step doubles from one
    // binade to the next.
    const double factor = std::max(1.5 * by_chance, 2.0);
    const double harder =
        std::max({1.0, RootMeanSquare(tile, &TileNoise::limit) / limit_,
                  RootMeanSquare(tile, &TileNoise::size) / size_});
    return std::hypot(factor * harder * error_,
                      RootMeanSquare(tile, &TileNoise::floor));
  }

 private:
  static double Median(const std::vector<const TileNoise*>& tiles,
                       float TileNoise::* field) {
    const size_t count = std::min<size_t>(tiles.size(), kTilesForMedian);
    std::vector<double> levels(count);
    for (size_t i = 0; i < count; ++i)
      levels[i] = RootMeanSquare(*tiles[i * tiles.size() / count], field);
    const auto middle = levels.begin() + std::ssize(levels) / 2;
    std::ranges::nth_element(levels, middle);
    return *middle + DBL_MIN;
  }

  double log_odds_;
  double error_;
  double limit_;
  double size_;
};

// Where a tile lies, counted as the contraction's box is.
struct TilePlace {
  static TilePlace Of(const Contraction& contraction, int64_t index) {
    const Slice& box = contraction.box;
    const int last = box.shape.size() - 1;
    Shape corner = Unravel(index, TileGridOf(contraction));
    corner[last - 1] *= kTileSide;
    corner[last] *= kTileSide;
    const int64_t rows =
        std::min(kTileSide, box.shape[last - 1] - corner[last - 1]);
    const int64_t columns = std::min(kTileSide, box.shape[last] - corner[last]);
    for (int axis = 0; axis <= last; ++axis) corner[axis] += box.offset[axis];
    return {.corner = corner,
            .rect = {corner[last - 1], corner[last], rows, columns}};
  }

  Shape corner;
  Rect rect;
};

absl::StatusOr<double> IndependentErrorShare(const Contraction& contraction,
                                             const TilePlace& place) {
  NPUREF_ASSIGN_OR_RETURN(
      const Lines lines,
      Lines::Of(contraction, BatchOf(place.corner), place.rect));
  double share = 1;
  for (const FloatMatrix* matrix : {&lines.of_a, &lines.of_b}) {
    NPUREF_ASSIGN_OR_RETURN(const double own, IndependentShare({&matrix, 1}));
    share *= own;
  }
  return share;
}

}  // namespace

void TileMeter::Measure(const ErrorModel& model, const SumFactLists& facts,
                        std::span<const float> limits,
                        const OutputRanges& ranges,
                        std::span<const float> actual, int64_t columns,
                        TileNoise* tiles) {
  const int64_t pitch = RoundUp(columns, kTileSide);
  column_sums_.assign(std::size(kNoiseFields) * pitch, 0);
  float* counts = column_sums_.data();
  float* errors = counts + pitch;
  float* excesses = errors + pitch;
  float* floors = excesses + pitch;
  float* limit_sums = floors + pitch;
  float* sizes = limit_sums + pitch;
  WithWidestVectors([&, model]() NPUREF_INLINED {
    for (int64_t first = 0; first < facts.size(); first += columns) {
      NPUREF_VECTORIZE
      for (int64_t j = 0; j < columns; ++j) {
        const int64_t i = first + j;
        const SumFacts sum = facts[i];
        const float gain = std::fabs(ranges.gain[i]);
        const float scale = gain * ErrorModel::Reach(sum);
        const float error = std::fabs(actual[i] - ranges.value[i]);
        const bool tells = scale >= FLT_MIN && scale <= FLT_MAX &&
                           error <= FLT_MAX && sum.weight > 0;
        const float per_scale = 1 / scale;
        const auto squared = [&](float size) {
          const float relative = tells ? size * per_scale : 0;
          return relative * relative;
        };
        counts[j] += tells ? 1 : 0;
        errors[j] += squared(error);
        excesses[j] += squared(std::max(error - ranges.rounding[i], 0.0F));
        floors[j] += squared(gain * model.NoiseFloor(sum));
        limit_sums[j] += squared(gain * limits[i]);
        sizes[j] += squared(gain * std::max(sum.peak, sum.rank_mass));
      }
    }
  });
  const float* sums = column_sums_.data();
  for (const auto field : kNoiseFields) {
    for (int64_t tile = 0; tile < pitch / kTileSide; ++tile) {
      float total = 0;
      for (int64_t j = 0; j < kTileSide; ++j) total += *sums++;
      tiles[tile].*field = total;
    }
  }
}

bool IsSampledTile(int64_t index, int64_t tiles) {
  // Fibonacci hashing follows no stride of the grid.
  const uint64_t scrambled = index * 0x9E3779B97F4A7C15 >> 32;
  return scrambled % CeilDiv(tiles, kTilesForMedian) == 0;
}

bool MayHideAProduct(const SumFactLists& facts, std::span<const float> limits) {
  int32_t loose = 0;
  WithWidestVectors([&, count = facts.size()]() NPUREF_INLINED {
    int32_t counted = 0;
    for (int64_t i = 0; i < count; ++i) {
      // The square of a product's size is that of the spread over the count.
      const float share = limits[i] / facts.spread[i];
      counted += 4 * share * share * facts.count[i] > 1 ? 1 : 0;
    }
    loose = counted;
  });
  return loose > 0;
}

Shape TileGridOf(const Contraction& contraction) {
  Shape grid = contraction.box.shape;
  for (const int axis : {grid.size() - 2, grid.size() - 1})
    grid[axis] = CeilDiv(grid[axis], kTileSide);
  return grid;
}

absl::StatusOr<std::optional<std::string>> FindNoisyTile(
    const Contraction& contraction, std::span<const TileNoise> tiles) {
  std::vector<const TileNoise*> measured;
  for (const TileNoise& tile : tiles) {
    if (tile.count >= kLeastErrors) measured.push_back(&tile);
  }
  if (measured.size() < kLeastTiles) return std::nullopt;
  const UsualNoise usual(measured, tiles.size());
  // By how far each is beyond what it is allowed.
  std::vector<std::pair<double, const TileNoise*>> suspects;
  for (const TileNoise* tile : measured) {
    if (tile->excess <= tile->floor) continue;
    const double beyond = RootMeanSquare(*tile, &TileNoise::excess) /
                          usual.Allowed(*tile, tile->count);
    if (beyond > 1) suspects.emplace_back(beyond, tile);
  }
  std::ranges::sort(suspects, std::greater<>());
  suspects.resize(std::min(suspects.size(), kMostSuspects));
  for (const auto& [beyond, tile] : suspects) {
    const TilePlace place = TilePlace::Of(contraction, tile - tiles.data());
    NPUREF_ASSIGN_OR_RETURN(const double share,
                            IndependentErrorShare(contraction, place));
    const double errors = share * tile->count;
    if (errors < kLeastErrors || RootMeanSquare(*tile, &TileNoise::excess) <=
                                     usual.Allowed(*tile, errors))
      continue;
    const double times =
        RootMeanSquare(*tile, &TileNoise::error) / usual.error();
    return absl::StrCat(
        "the tile of ", place.rect.rows, " x ", place.rect.columns, " at ",
        ToString(contraction.CoordinateOf(place.corner)), ", whose errors are ",
        times < 1000 ? absl::StrFormat("%.1f", times) : "over 1000",
        " times those of the usual tile");
  }
  return std::nullopt;
}

}  // namespace npuref
