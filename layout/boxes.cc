#include "npuref/layout/boxes.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "npuref/base/status.h"
#include "npuref/layout/layout_internals.h"

namespace npuref {
namespace {

using Op = Formula::Op;

constexpr size_t kMaxBoxes = 1 << 16;

// Logical coordinates: `start`, plus any number of steps of each sweep.
struct Region {
  struct Sweep {
    int axis;
    int64_t step;
    int64_t extent;
    // Its head was cut off to start it on a block. Once is enough: two formats
    // might never agree on where that is.
    bool aligned;
  };
  Shape start;
  FixedVector<Sweep, kMaxLoops> sweeps;
};

// A term over a region: base + the sum of step[j] times the index of sweep j.
struct Linear {
  int64_t base;
  int64_t step[kMaxLoops];
};

// What to do with a sweep so that a term becomes linear.
struct Remedy {
  enum Kind : uint8_t { kCut, kAlign, kFold };
  Kind kind;
  int sweep;
  int64_t count;  // The first part's extent, or the inner loop's.
};

// Cuts the sweep with the longest step where `x` first reaches `limit`.
std::optional<Remedy> KeepBelow(const Linear& x, int64_t limit,
                                const Region& region) {
  int64_t reach = x.base;
  int longest = 0;
  for (int j = 0; j < region.sweeps.size(); ++j) {
    reach += x.step[j] * (region.sweeps[j].extent - 1);
    if (x.step[j] > x.step[longest]) longest = j;
  }
  if (reach < limit) return std::nullopt;
  const int64_t excess = CeilDiv(reach - limit + 1, x.step[longest]);
  return Remedy{Remedy::kCut, longest,
                std::max<int64_t>(region.sweeps[longest].extent - excess, 1)};
}

// `low` is a term's remainder by `block`, which must not wrap.
std::optional<Remedy> StopWrapping(const Linear& low, int64_t block,
                                   const Region& region) {
  const std::optional<Remedy> cut = KeepBelow(low, block, region);
  if (!cut || region.sweeps.full()) return cut;
  for (int j = 0; j < region.sweeps.size(); ++j) {
    if (low.step[j] == 0) continue;
    const int64_t period = block / std::gcd(low.step[j], block);
    if (region.sweeps[j].extent <= period) continue;
    if (low.step[j] == 1 && low.base != 0 && !region.sweeps[j].aligned) {
      return Remedy{Remedy::kAlign, j, block - low.base};
    }
    return Remedy{Remedy::kFold, j, period};
  }
  return cut;
}

// Runs a layout's formula on a region. Gives the offset, or what prevents it
// from being linear.
std::optional<Remedy> Trace(const Layout& layout, const Region& region,
                            Linear& offset) {
  const AddressMap& map = LayoutInternals::map(layout);
  const int sweeps = region.sweeps.size();
  Shape start = LayoutInternals::start(layout);
  for (int axis = 0; axis < region.start.size(); ++axis) {
    start[LayoutInternals::axes(layout)[axis]] += region.start[axis];
  }
  Linear terms[AddressMap::kMaxNodes];
  for (int i = 0; i < map.nodes.size(); ++i) {
    if ((map.live >> i & 1) == 0) continue;
    const AddressMap::Node& node = map.nodes[i];
    Linear& out = terms[i];
    if (node.op == Op::kAxis) {
      out.base = node.a < 0 ? 0 : start[node.a];
      for (int j = 0; j < sweeps; ++j) {
        const Region::Sweep& sweep = region.sweeps[j];
        out.step[j] = LayoutInternals::axes(layout)[sweep.axis] == node.a
                          ? sweep.step
                          : 0;
      }
      continue;
    }
    const Linear& x = terms[node.a];
    const int64_t size = node.size;
    const auto apply = [&](const auto& f) {
      out.base = f(x.base);
      for (int j = 0; j < sweeps; ++j) out.step[j] = f(x.step[j]);
    };
    if (node.op == Op::kMerge) {
      out.base = x.base * size + terms[node.b].base;
      for (int j = 0; j < sweeps; ++j)
        out.step[j] = x.step[j] * size + terms[node.b].step[j];
    } else if (node.op == Op::kGap) {
      apply([](int64_t v) { return v; });
      if (x.base >= size) {
        out.base += GapWidth(size);
      } else if (GapWidth(size) != 0) {
        if (const auto remedy = KeepBelow(x, size, region)) return remedy;
      }
    } else {
      apply([=](int64_t v) { return v < size ? v : v % size; });
      if (const auto remedy = StopWrapping(out, size, region)) return remedy;
      if (node.op == Op::kDiv)
        apply([=](int64_t v) { return v < size ? 0 : v / size; });
    }
  }
  offset = {};
  for (const AddressMap::Digit& digit : map.digits) {
    offset.base += terms[digit.node].base * digit.stride;
    for (int j = 0; j < sweeps; ++j)
      offset.step[j] += terms[digit.node].step[j] * digit.stride;
  }
  return std::nullopt;
}

void Shorten(Region& region, int sweep, int64_t extent) {
  region.sweeps[sweep].extent = extent;
  if (extent == 1) region.sweeps.erase(sweep);
}

// Changes `region`, and leaves what that cuts off for later.
void Apply(const Remedy& remedy, Region& region, std::vector<Region>& later) {
  const Region::Sweep sweep = region.sweeps[remedy.sweep];
  const int64_t folds =
      remedy.kind == Remedy::kFold ? sweep.extent / remedy.count : 1;
  const int64_t kept = folds * remedy.count;
  if (kept < sweep.extent) {
    Region& rest = later.emplace_back(region);
    rest.start[sweep.axis] += kept * sweep.step;
    rest.sweeps[remedy.sweep].aligned |= remedy.kind == Remedy::kAlign;
    Shorten(rest, remedy.sweep, sweep.extent - kept);
  }
  if (folds > 1)
    region.sweeps.push_back(
        {sweep.axis, sweep.step * remedy.count, folds, false});
  Shorten(region, remedy.sweep, remedy.count);
}

}  // namespace

void Box::Normalize() {
  for (int i = loops.size() - 1; i >= 0; --i) {
    if (loops[i].extent == 1) loops.erase(i);
  }
  std::ranges::sort(loops, {}, &Loop::dst);
  for (int i = loops.size() - 1; i > 0; --i) {
    Loop& inner = loops[i - 1];
    if (loops[i].dst == inner.dst * inner.extent &&
        loops[i].src == inner.src * inner.extent) {
      inner.extent *= loops[i].extent;
      loops.erase(i);
    }
  }
}

absl::Status FindBoxes(const Layout& src, const Layout& dst,
                       std::vector<Box>& boxes) {
  const Shape& shape = src.shape();
  if (ElementCount(shape) == 0) return absl::OkStatus();
  Region region = {Shape(shape.size(), 0)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) region.sweeps.push_back({axis, 1, shape[axis], false});
  }
  std::vector<Region> later;
  while (boxes.size() < kMaxBoxes) {
    Linear from;
    Linear to;
    std::optional<Remedy> remedy = Trace(dst, region, to);
    if (!remedy) remedy = Trace(src, region, from);
    if (remedy) {
      Apply(*remedy, region, later);
      continue;
    }
    Box& box = boxes.emplace_back(Box{from.base, to.base});
    for (int j = 0; j < region.sweeps.size(); ++j) {
      box.loops.push_back({region.sweeps[j].extent, from.step[j], to.step[j]});
    }
    box.Normalize();
    if (later.empty()) return absl::OkStatus();
    region = later.back();
    later.pop_back();
  }
  return Invalid(
      "the blocks of ", src.ToString(), " and ", dst.ToString(),
      " mesh too badly for one pass; convert through a plain format");
}

}  // namespace npuref
