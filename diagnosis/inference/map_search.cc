#include "npuref/diagnosis/inference/map_search.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

namespace npuref {
namespace {

// The strides that a tensor's own layout has.
std::set<int64_t> OwnStrides(const IndexMap& own) {
  std::set<int64_t> strides = {1, -1};
  for (const std::vector<int64_t>& terms : own.axes) {
    if (terms.size() > 1) strides.insert({terms[1], -terms[1]});
  }
  return strides;
}

class MapGrower {
 public:
  MapGrower(std::span<const UsedValue> used, const FileValues& file,
            const IndexMap& own)
      : used_(used),
        file_(file),
        own_(own),
        shape_(own.shape()),
        reads_left_(kScans * std::max(file.size(), kSmallFile)) {}

  std::optional<IndexMap> Search() {
    const Shape origin(shape_.size(), 0);
    const auto first = std::ranges::find(used_, origin, &UsedValue::at);
    if (first == used_.end()) return std::nullopt;
    bits_per_value_ = 0;
    constexpr size_t kProbes = 4;
    for (size_t probe = 0; probe < kProbes; ++probe) {
      const UsedValue& value = used_[used_.size() * probe / kProbes];
      bits_per_value_ += file_.Surprise(value.value, value.slack) / kProbes;
    }
    if (first->Matches(file_.At(own_.offset))) {
      if (std::optional<IndexMap> map = Grow(Seed(own_.offset))) return map;
    }
    for (const int64_t offset : OtherOffsets(*first)) {
      if (std::optional<IndexMap> map = Grow(Seed(offset))) return map;
    }
    return std::nullopt;
  }

 private:
  // The search may read the file so many times, or a small one more often.
  static constexpr int64_t kScans = 12;
  static constexpr int64_t kSmallFile = 1 << 18;
  // The steps that are tried from each block.
  static constexpr size_t kBranches = 3;

  // The places of the elements below `covered` are known.
  struct Block {
    int64_t offset;
    Shape covered;
    IndexMap::Digits digits;
  };
  // A value that lies `step` blocks further along an axis than the known place
  // `base`.
  struct Beyond {
    int64_t step;
    int64_t base;
    const UsedValue* used;
  };
  struct Extension {
    int axis = 0;
    IndexMap::Digit digit = {};
    // The values that bear it out, less what its stride costs to state.
    double bits = 0;
  };

  Block Seed(int64_t offset) const {
    return {.offset = offset,
            .covered = Shape(shape_.size(), 1),
            .digits = IndexMap::Digits(shape_.size())};
  }

  // The nearest first.
  std::vector<Beyond> ValuesBeyond(const Block& block, int axis) const {
    const IndexMap map =
        IndexMap::OfDigits(block.covered, block.offset, block.digits);
    std::vector<Beyond> beyond;
    for (const UsedValue& used : used_) {
      bool is_in_line = used.at[axis] >= block.covered[axis];
      for (int other = 0; is_in_line && other < shape_.size(); ++other)
        is_in_line = other == axis || used.at[other] < block.covered[other];
      if (!is_in_line) continue;
      Shape within = used.at;
      within[axis] %= block.covered[axis];
      beyond.push_back({.step = used.at[axis] / block.covered[axis],
                        .base = map.At(within.begin()),
                        .used = &used});
    }
    std::ranges::stable_sort(beyond, {}, &Beyond::step);
    return beyond;
  }

  // How far a stride holds. Its extent is below 2 if it does not hold at all.
  Extension Follow(const std::vector<Beyond>& beyond, int64_t steps,
                   int64_t stride) {
    Extension extension = {.digit = {.extent = steps, .stride = stride}};
    int64_t matches = 0;
    int64_t in_whole_blocks = 0;
    int64_t last_step = 0;
    for (const Beyond& value : beyond) {
      if (std::exchange(last_step, value.step) != value.step)
        in_whole_blocks = matches;
      --reads_left_;
      const double found = file_.At(value.base + value.step * stride);
      if (!value.used->Matches(found)) {
        extension.digit.extent = value.step == beyond[0].step ? 0 : value.step;
        matches = in_whole_blocks;
        break;
      }
      if (found != 0) ++matches;
    }
    extension.bits = bits_per_value_ * static_cast<double>(matches) -
                     std::log2(1 + std::abs(stride));
    return extension;
  }

  // The first element may lie wherever the file has its value. Those places
  // count from which a run leads on.
  std::vector<int64_t> OtherOffsets(const UsedValue& first) {
    constexpr double kLeastBits = 16;
    std::vector<std::vector<Beyond>> lines;
    lines.reserve(shape_.size());
    for (int axis = 0; axis < shape_.size(); ++axis)
      lines.push_back(ValuesBeyond(Seed(0), axis));
    const std::set<int64_t> strides = OwnStrides(own_);
    std::vector<std::pair<double, int64_t>> ranked;
    file_.Find(first.value, first.slack, [&](int64_t offset) {
      double longest = 0;
      for (const std::vector<Beyond>& line : lines) {
        for (const int64_t stride : strides) {
          double bits = 0;
          for (const Beyond& value : line) {
            const double found = file_.At(offset + value.step * stride);
            if (--reads_left_ < 0 || !value.used->Matches(found)) break;
            if (found != 0) bits += bits_per_value_;
          }
          longest = std::max(longest, bits);
        }
      }
      if (offset != own_.offset && longest >= kLeastBits)
        ranked.emplace_back(-longest, offset);
      return reads_left_ < 0;
    });
    std::ranges::sort(ranked);
    std::vector<int64_t> offsets;
    for (size_t i = 0; i < std::min(ranked.size(), kBranches); ++i)
      offsets.push_back(ranked[i].second);
    return offsets;
  }

  // Adds the ways to extend a block along an axis. Returns true for one that
  // needs no rival.
  bool AddExtensions(const Block& block, int axis,
                     std::vector<Extension>& extensions) {
    constexpr double kConclusiveBits = 128;
    const std::vector<Beyond> beyond = ValuesBeyond(block, axis);
    const int64_t steps = CeilDiv(shape_[axis], block.covered[axis]);
    // Nothing is known of it, as of other groups than the one at hand. The
    // caller's check decides.
    if (beyond.empty()) {
      const Extension as_own = {
          .axis = axis,
          .digit = {.extent = steps,
                    .stride = own_.axes[axis][block.covered[axis]]}};
      extensions.push_back(as_own);
      return false;
    }
    std::set<int64_t> tried;
    const auto consider = [&](int64_t stride) {
      Extension extension = Follow(beyond, steps, stride);
      extension.axis = axis;
      if (extension.digit.extent < 2 || !tried.insert(stride).second)
        return false;
      extensions.push_back(extension);
      return extension.bits >= kConclusiveBits;
    };
    const int64_t outside = 2 * file_.size();
    for (const int64_t stride : {own_.axes[axis][block.covered[axis]],
                                 int64_t{0}, int64_t{1}, outside}) {
      if (consider(stride)) return true;
    }
    const Beyond* anchor = beyond.data();
    for (const Beyond& value : beyond) {
      if (value.step == anchor->step &&
          std::fabs(value.used->value) > std::fabs(anchor->used->value))
        anchor = &value;
    }
    bool is_conclusive = false;
    reads_left_ -= file_.size();
    file_.Find(anchor->used->value, anchor->used->slack, [&](int64_t place) {
      const int64_t distance = place - anchor->base;
      is_conclusive =
          distance % anchor->step == 0 && consider(distance / anchor->step);
      return is_conclusive || reads_left_ < 0;
    });
    return is_conclusive;
  }

  std::optional<IndexMap> Grow(const Block& block) {
    if (block.covered == shape_)
      return IndexMap::OfDigits(shape_, block.offset, block.digits);
    std::vector<Extension> extensions;
    for (int axis = shape_.size() - 1; axis >= 0; --axis) {
      if (block.covered[axis] == shape_[axis]) continue;
      if (reads_left_ < 0) return std::nullopt;
      if (AddExtensions(block, axis, extensions)) {
        extensions = {extensions.back()};
        break;
      }
    }
    std::ranges::stable_sort(extensions, std::greater<>(), &Extension::bits);
    extensions.resize(std::min(extensions.size(), kBranches));
    for (const Extension& extension : extensions) {
      Block grown = block;
      const int axis = extension.axis;
      grown.digits[axis].push_back(extension.digit);
      grown.covered[axis] =
          std::min(block.covered[axis] * extension.digit.extent, shape_[axis]);
      reads_left_ -= std::ssize(used_);
      if (std::optional<IndexMap> map = Grow(grown)) return map;
    }
    return std::nullopt;
  }

  const std::span<const UsedValue> used_;
  const FileValues& file_;
  const IndexMap& own_;
  const Shape shape_;
  int64_t reads_left_;
  double bits_per_value_ = 0;
};

using ValueRun = std::vector<const UsedValue*>;

// Along each axis, the changed values in the seed's aligned run, if the file
// could not hold them by chance.
std::vector<ValueRun> RunsAround(
    const UsedValue& seed,
    const std::unordered_map<int64_t, const UsedValue*>& changed,
    const Shape& shape, const FileValues& file) {
  constexpr int64_t kLongestRun = 64;
  constexpr double kMarginBits = 7;
  const double needed = std::log2(file.size()) + kMarginBits;
  std::vector<ValueRun> runs;
  for (int axis = 0; axis < shape.size(); ++axis) {
    ValueRun run;
    double bits = 0;
    // Exclusive-or visits ever larger aligned runs around the seed.
    for (int64_t flip = 0; flip < kLongestRun && bits < needed; ++flip) {
      Shape at = seed.at;
      at[axis] ^= flip;
      const auto found = at[axis] < shape[axis] ? changed.find(Ravel(at, shape))
                                                : changed.end();
      if (found == changed.end()) continue;
      run.push_back(found->second);
      bits += file.Surprise(found->second->value, found->second->slack);
    }
    if (bits >= needed) runs.push_back(std::move(run));
  }
  return runs;
}

// Looks in a file for the runs of changed values around single ones.
class RunFinder {
 public:
  RunFinder(std::span<const UsedValue> used, const FileValues& file,
            const IndexMap& own)
      : file_(file), own_(own), shape_(own.shape()) {
    for (const UsedValue& value : used) {
      if (value.IsChanged()) changed_.emplace(Ravel(value.at, shape_), &value);
    }
  }

  // Nothing if the seed has no run that is long enough to tell.
  std::optional<bool> Find(const UsedValue& seed) {
    const std::vector<ValueRun> runs =
        RunsAround(seed, changed_, shape_, file_);
    if (runs.empty()) return std::nullopt;
    const int64_t home = own_.At(seed.at.begin());
    const auto holds_at = [&](int64_t distance) {
      const auto is_there = [&](const UsedValue* value) {
        return value->Matches(file_.At(own_.At(value->at.begin()) + distance));
      };
      if (std::ranges::none_of(runs, [&](const ValueRun& run) {
            return std::ranges::all_of(run, is_there);
          }))
        return false;
      if (!example_) example_ = {.at = seed.at, .from = home + distance};
      return true;
    };
    bool is_found = std::ranges::any_of(distances_, holds_at);
    if (is_found) return true;
    file_.Find(seed.value, seed.slack, [&](int64_t place) {
      is_found = holds_at(place - home);
      if (is_found) distances_.insert(place - home);
      return is_found;
    });
    return is_found;
  }

  // Whether several of the seeds with this index along the axis have runs, and
  // the file has none of those.
  bool MissesFace(const ValueRun& seeds, int axis, int64_t index) {
    constexpr int kTries = 4;
    ValueRun face;
    std::ranges::copy_if(
        seeds, std::back_inserter(face),
        [&](const UsedValue* seed) { return seed->at[axis] == index; });
    int missed = 0;
    // From the last, since the first have neighbours along one axis only.
    for (auto seed = face.rbegin(); seed != face.rend() && missed < kTries;
         ++seed) {
      const std::optional<bool> is_found = Find(**seed);
      if (is_found == true) return false;
      if (is_found == false) ++missed;
    }
    return missed >= 2;
  }

  // The first that was found.
  const std::optional<MovedValue>& example() const { return example_; }

 private:
  const FileValues& file_;
  const IndexMap& own_;
  const Shape shape_;
  std::unordered_map<int64_t, const UsedValue*> changed_;
  // From an element's own place to where its value was found.
  std::set<int64_t> distances_;
  std::optional<MovedValue> example_;
};

}  // namespace

bool UsedValue::Matches(double found) const {
  return std::fabs(found - value) <= slack;
}

std::optional<IndexMap> SearchMap(std::span<const UsedValue> used,
                                  const FileValues& file, const IndexMap& own) {
  return MapGrower(used, file, own).Search();
}

std::optional<MovedValue> FindMovedRuns(std::span<const UsedValue> used,
                                        const FileValues& file,
                                        const IndexMap& own) {
  constexpr size_t kSeeds = 16;
  RunFinder finder(used, file, own);
  // Zeros may stand for values that were lost.
  ValueRun seeds;
  for (const UsedValue& value : used) {
    if (value.IsChanged() && !value.Matches(0)) seeds.push_back(&value);
  }
  if (seeds.empty()) return std::nullopt;
  size_t found = 0;
  size_t missed = 0;
  for (size_t i = 0; i < kSeeds; ++i) {
    const std::optional<bool> is_found =
        finder.Find(*seeds[(seeds.size() * i / kSeeds + i * i) % seeds.size()]);
    if (is_found) ++(*is_found ? found : missed);
    if (missed > 1) return std::nullopt;
  }
  if (2 * found < kSeeds) return std::nullopt;
  // What is left over at an end of the changed values is no chance.
  for (int axis = 0; axis < seeds[0]->at.size(); ++axis) {
    const auto [first, last] = std::ranges::minmax(
        seeds, {}, [&](const UsedValue* seed) { return seed->at[axis]; });
    if (finder.MissesFace(seeds, axis, first->at[axis]) ||
        finder.MissesFace(seeds, axis, last->at[axis]))
      return std::nullopt;
  }
  return finder.example();
}

}  // namespace npuref
