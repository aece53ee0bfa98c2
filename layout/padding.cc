#include "npuref/layout/padding.h"

#include <algorithm>

#include "npuref/layout/layout_internals.h"

namespace npuref {
namespace {

using Digit = AddressMap::Digit;

// The end of the last block of a term with `extent` values: the places from
// `used` on in digit `low`, where digit `high` (if not -1) is at its last.
struct Tail {
  int high;
  int low;
  int64_t used;
  int64_t extent;
};

using Tails = FixedVector<Tail, AddressMap::kMaxNodes>;

// Lists the tails. Returns whether they are all of the padding.
bool FindTails(const AddressMap& map, Tails& tails) {
  const auto digit_of = [&](int node) {
    const auto* digit = std::ranges::find(map.digits, node, &Digit::node);
    return digit == map.digits.end()
               ? -1
               : static_cast<int>(digit - map.digits.begin());
  };
  int64_t unpadded = ElementCount(map.storage_shape);
  uint64_t seen = 0;
  for (int low = 0; low < map.digits.size(); ++low) {
    const Digit& digit = map.digits[low];
    const AddressMap::Node& node = map.nodes[digit.node];
    if ((seen >> digit.node & 1) != 0) return false;
    seen |= uint64_t{1} << digit.node;
    Tail tail = {-1, low, 0, node.extent};
    if (node.op == Formula::Op::kMod && digit.extent == node.extent) {
      tail.high = digit_of(map.Sibling(digit.node));
      tail.extent = map.nodes[node.a].extent;
    }
    const int64_t blocks = tail.high < 0 ? 1 : map.digits[tail.high].extent;
    tail.used = tail.extent - (blocks - 1) * digit.extent;
    if (tail.used >= digit.extent) continue;
    if (tail.used <= 0) return false;
    unpadded = unpadded / (blocks * digit.extent) * tail.extent;
    tails.push_back(tail);
  }
  return unpadded == ElementCount(map.shape) && map.digits.size() <= kMaxLoops;
}

Box ZeroBox(const AddressMap& map, const Tail& tail) {
  Box box = {.zero = true};
  for (int i = 0; i < map.digits.size(); ++i) {
    const Digit& digit = map.digits[i];
    const int64_t first = i == tail.high  ? digit.extent - 1
                          : i == tail.low ? tail.used
                                          : 0;
    box.dst += first * digit.stride;
    box.loops.push_back({digit.extent - first, 0, digit.stride});
  }
  box.Normalize();
  return box;
}

Box ZeroRun(int64_t first, int64_t count) {
  return {.dst = first, .loops = {{count, 0, 1}}, .zero = true};
}

// Lets the runs that end where an innermost tail starts write it, if together
// they cover it.
bool PadRuns(const AddressMap& map, const Tail& tail, std::vector<Box>& boxes) {
  const Digit& low = map.digits[tail.low];
  if (low.stride != 1) return false;
  const auto runs_before_tail = [&](const Box& box) -> int64_t {
    if (box.zero) return 0;
    if (tail.high >= 0) {
      const Digit& high = map.digits[tail.high];
      if (box.dst / high.stride % high.extent != high.extent - 1) return 0;
    }
    const int64_t run =
        !box.loops.empty() && box.loops[0].dst == 1 ? box.loops[0].extent : 1;
    if (box.dst % low.extent + run != tail.used) return 0;
    int64_t elements = 1;
    for (const Loop& loop : box.loops) elements *= loop.extent;
    return elements / run;
  };
  int64_t runs = 0;
  for (const Box& box : boxes) runs += runs_before_tail(box);
  // A padded run has to fit a tile whole.
  constexpr int64_t kLongestPaddedRun = 128;
  if (runs != ElementCount(map.shape) / tail.extent ||
      low.extent > kLongestPaddedRun)
    return false;
  for (Box& box : boxes) {
    if (runs_before_tail(box) != 0) box.pad = low.extent - tail.used;
  }
  return true;
}

// Lets the box that starts each slab of the outermost digit clear it, if every
// slab has such a box.
bool ClearSlabs(const AddressMap& map, std::vector<Box>& boxes) {
  if (map.digits.size() < 2) return false;
  const int64_t slab = map.digits[0].stride;
  const auto slabs_started = [&](const Box& box) -> int64_t {
    if (box.dst % slab != 0) return 0;
    const bool repeats = !box.loops.empty() && box.loops.back().dst == slab;
    int64_t reach = 0;
    for (int i = 0; i < box.loops.size() - (repeats ? 1 : 0); ++i) {
      reach += box.loops[i].dst * (box.loops[i].extent - 1);
    }
    if (reach >= slab) return 0;
    return repeats ? box.loops.back().extent : 1;
  };
  int64_t slabs = 0;
  for (const Box& box : boxes) slabs += slabs_started(box);
  if (slabs != map.digits[0].extent) return false;
  for (Box& box : boxes) box.clear = slabs_started(box) == 0 ? 0 : slab;
  std::ranges::stable_partition(boxes,
                                [](const Box& box) { return box.clear != 0; });
  return true;
}

}  // namespace

void AddPadding(const Layout& dst, bool may_pad_runs, std::vector<Box>& boxes) {
  const AddressMap& map = LayoutInternals::map(dst);
  const int64_t stored = ElementCount(map.storage_shape);
  if (stored != ElementCount(map.shape)) {
    Tails tails;
    if (FindTails(map, tails)) {
      for (const Tail& tail : tails) {
        if (!may_pad_runs || !PadRuns(map, tail, boxes))
          boxes.push_back(ZeroBox(map, tail));
      }
    } else if (!ClearSlabs(map, boxes)) {
      boxes.insert(boxes.begin(), ZeroRun(0, stored));
    }
  }
  if (Bits(dst.type()) == 4 && stored % 2 != 0)
    boxes.push_back(ZeroRun(stored, 1));
}

}  // namespace npuref
