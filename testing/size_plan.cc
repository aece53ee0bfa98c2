#include "npuref/testing/size_plan.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <random>
#include <span>

namespace npuref {
namespace {

constexpr int64_t kSmallSizes[] = {1,  2,  3,  5,  8,  15, 16,
                                   17, 24, 31, 32, 33, 48};
constexpr int64_t kTileEdges[] = {1,   2,   7,   15,  16,  17,  31,
                                  32,  33,  48,  63,  64,  65,  96,
                                  127, 128, 129, 192, 255, 256, 257};
constexpr int64_t kLongSizes[] = {384,  513,  1000, 1024, 1025,
                                  2049, 4096, 4100, 8200};
constexpr int64_t kCounts[] = {1, 2, 3, 2, 4, 5};
constexpr int64_t kLargeCounts[] = {9, 33, 70};
// For the last three tiled axes, which a MatMul has as M, K and N.
constexpr int64_t kManyTiles[][3] = {{384, 48, 640},   {650, 33, 1100},
                                     {1300, 17, 1290}, {2048, 16, 2048},
                                     {300, 520, 280},  {512, 512, 512}};
constexpr int64_t kModelSizes[][3] = {{1, 4096, 4096},
                                      {16, 4096, 1024},
                                      {7, 11008, 512},
                                      {128, 768, 3072},
                                      {197, 768, 768}};

class SizePlanner {
 public:
  SizePlanner(const SizedCase& sized, uint64_t seed)
      : axes_(sized.axes()),
        most_work_(!sized.is_product() ? 0x1p22
                   : axes_.size() > 5  ? 0x1p27
                                       : 0x1p29),
        random_(seed) {}

  // Up to `count`, small before large.
  std::vector<Sizes> Plan(size_t count, const Sizes& own) {
    Add(Draw({{1}}, {{1}}));
    const Sizes listed_own = Add(own);
    for (const std::span<const int64_t[3]> table :
         {std::span<const int64_t[3]>(kManyTiles),
          std::span<const int64_t[3]>(kModelSizes)}) {
      for (const std::span<const int64_t> triple : table) AddTriple(triple);
    }
    for (int axis = 0; axis < std::ssize(axes_); ++axis) {
      if (!axes_[axis].Varies()) continue;
      const bool is_count = axes_[axis].kind == SizeAxis::kCount;
      for (const int64_t size :
           is_count ? std::span<const int64_t>(kLargeCounts) : kTileEdges)
        AddWith(axis, size);
      for (const int64_t size :
           is_count ? std::span<const int64_t>() : kLongSizes)
        AddWith(axis, size);
      // The largest that a kernel claims to take is an edge too.
      if (!axes_[axis].allowed.empty())
        AddWith(axis, axes_[axis].allowed.back());
    }
    for (size_t draws = 0; draws < 4 * count && plan_.size() < count; ++draws)
      Add(Draw(kTileEdges, kCounts));
    std::ranges::stable_sort(plan_, {}, WorkOf);
    if (plan_.size() <= count) return plan_;
    // A small budget takes an even share of all.
    std::vector<Sizes> share;
    for (size_t i = 0; i < count; ++i)
      share.push_back(plan_[(2 * i + 1) * plan_.size() / (2 * count)]);
    // Some operators take little else than the case's own sizes.
    if (count > 1 && std::ranges::count(share, listed_own) == 0)
      share[count / 2] = listed_own;
    return share;
  }

 private:
  // The standard's distributions differ between libraries, but its engines do
  // not.
  int64_t Pick(std::span<const int64_t> sizes) {
    return sizes[random_() % sizes.size()];
  }

  Sizes Draw(std::span<const int64_t> tiled, std::span<const int64_t> counts) {
    Sizes sizes;
    for (const SizeAxis& axis : axes_) {
      const bool is_short_list =
          !axis.allowed.empty() &&
          axis.allowed.size() <= std::size(kSmallSizes) && tiled.size() > 1;
      sizes.push_back(Pick(is_short_list                   ? axis.allowed
                           : axis.kind == SizeAxis::kCount ? counts
                                                           : tiled));
    }
    return sizes;
  }

  void AddWith(int axis, int64_t size) {
    Sizes sizes = Draw(kSmallSizes, kCounts);
    sizes[axis] = size;
    Add(sizes, axis);
  }

  void AddTriple(std::span<const int64_t> triple) {
    Sizes sizes = Draw(kSmallSizes, {{1, 2}});
    for (int axis = sizes.size() - 1; axis >= 0 && !triple.empty(); --axis) {
      if (axes_[axis].kind != SizeAxis::kTiled) continue;
      sizes[axis] = triple.back();
      triple = triple.first(triple.size() - 1);
    }
    Add(sizes);
  }

  // Takes the nearest sizes that are allowed, and halves the largest but `kept`
  // until the run is quick enough.
  Sizes Add(Sizes sizes, int kept = -1) {
    for (int axis = 0; axis < sizes.size(); ++axis)
      sizes[axis] = axes_[axis].AtLeast(sizes[axis]);
    while (WorkOf(sizes) > most_work_) {
      int largest = -1;
      for (int axis = 0; axis < sizes.size(); ++axis) {
        if (axis != kept && axes_[axis].Below(sizes[axis]) > 0 &&
            (largest < 0 || sizes[axis] > sizes[largest]))
          largest = axis;
      }
      if (largest < 0) break;
      sizes[largest] = std::min(axes_[largest].AtLeast(sizes[largest] / 2),
                                axes_[largest].Below(sizes[largest]));
    }
    if (std::ranges::count(plan_, sizes) == 0) plan_.push_back(sizes);
    return sizes;
  }

  const std::vector<SizeAxis>& axes_;
  const double most_work_;
  std::mt19937_64 random_;
  std::vector<Sizes> plan_;
};

}  // namespace

double WorkOf(const Sizes& sizes) {
  double work = 1;
  for (const int64_t size : sizes) work *= static_cast<double>(size);
  return work;
}

std::vector<PlannedRun> PlanRuns(const SizedCase& sized, int64_t runs,
                                 uint64_t seed) {
  // Without products, exact sums are ordinary values.
  const int64_t ordinary = !sized.is_product() ? runs
                           : runs < 2          ? 0
                                               : std::max<int64_t>(runs / 8, 1);
  std::vector<PlannedRun> plan;
  for (const Sizes& sizes :
       SizePlanner(sized, seed).Plan(runs - ordinary, sized.OwnSizes()))
    plan.push_back({.sizes = sizes, .values = Values::kExactSums});
  for (const Sizes& sizes :
       SizePlanner(sized, seed + 1).Plan(ordinary, sized.OwnSizes()))
    plan.push_back({.sizes = sizes, .values = Values::kOrdinary});
  return plan;
}

}  // namespace npuref
