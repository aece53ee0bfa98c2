#include "npuref/diagnosis/inference/likely_maps.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

bool VisitLayout(const absl::StatusOr<Layout>& layout, bool transposed,
                 const std::string& words, MapVisitor visit) {
  if (!layout.ok()) return false;
  const std::optional<IndexMap> map =
      IndexMap::Of(transposed ? layout->Transposed() : *layout);
  return map && visit(*map, words);
}

bool VisitFormats(const Layout& layout, MapVisitor visit) {
  const int rank = layout.shape().size();
  const Storage own = layout.storage();
  const std::string origin = own.origin != "ND" ? own.origin
                             : rank == 4        ? "NCHW"
                             : rank == 5        ? "NCDHW"
                                                : "ND";
  std::vector<std::pair<Storage, std::string>> storages = {{own, own.format},
                                                           {{}, "ND"}};
  for (const FormatEntry& entry : FormatTable()) {
    const bool is_matrix = entry.family == Family::kMatrix;
    const std::string name(entry.name);
    if (is_matrix || rank >= 4)
      storages.push_back(
          {{.format = name, .origin = is_matrix ? "" : origin}, name});
  }
  for (int64_t c0 = 4; c0 <= 64; c0 *= 2) {
    for (Storage storage : {own, Storage{.format = "FRACTAL_NZ"}}) {
      storage.options.c0 = c0;
      storages.emplace_back(storage,
                            absl::StrCat(storage.format, " with C0 = ", c0));
    }
  }
  // A blocked format of a single block is better called a leading dimension.
  const auto unless_padded_rows = [&](const IndexMap& map,
                                      const std::string& words) {
    const bool has_padded_rows =
        own.format == "ND" && rank == 2 &&
        map.axes[1].back() == std::ssize(map.axes[1]) - 1;
    return !has_padded_rows && visit(map, words);
  };
  for (const auto& [storage, name] : storages) {
    if (VisitLayout(Layout::Make(layout.type(), layout.shape(), storage),
                    /*transposed=*/false, "as " + name, unless_padded_rows))
      return true;
    const bool is_of_matrices = rank < 4 || storage.origin.empty();
    if (is_of_matrices &&
        VisitLayout(
            Layout::Make(layout.type(), layout.Transposed().shape(), storage),
            /*transposed=*/true, "as its transpose, in " + name, visit))
      return true;
  }
  return false;
}

bool VisitAxisOrders(const IndexMap& own, MapVisitor visit) {
  constexpr int kMostAxes = 5;
  const Shape shape = own.shape();
  for (int first = 0; first < shape.size(); ++first) {
    for (int second = first + 1; second < shape.size(); ++second) {
      if (shape[first] != shape[second]) continue;
      IndexMap map = own;
      std::swap(map.axes[first], map.axes[second]);
      if (visit(map, absl::StrCat("with axes ", first, " and ", second,
                                  " exchanged")))
        return true;
    }
  }
  Shape order(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  while (shape.size() <= kMostAxes &&
         std::ranges::next_permutation(order).found) {
    IndexMap::Digits digits(shape.size());
    int64_t stride = 1;
    for (int i = order.size() - 1; i >= 0; --i) {
      const auto axis = static_cast<int>(order[i]);
      digits[axis] = {{.extent = shape[axis], .stride = stride}};
      stride *= shape[axis];
    }
    if (visit(IndexMap::OfDigits(shape, 0, digits),
              "as if its axes were stored in the order " + ToString(order)))
      return true;
  }
  return false;
}

// The lengths that a kernel may take for one of `length`.
std::set<int64_t> OtherLengths(int64_t length, const Shape& other_extents) {
  constexpr int64_t kNear = 32;
  std::set<int64_t> lengths(other_extents.begin(), other_extents.end());
  lengths.insert({length / 2, 2 * length, length / 4, 4 * length});
  for (int64_t change = -kNear; change <= kNear; ++change)
    lengths.insert(length + change);
  for (int64_t tile = 4; tile <= 1024; tile *= 2)
    lengths.insert({tile, RoundUp(length, tile), length / tile * tile,
                    length + tile, length - tile});
  lengths.erase(lengths.begin(), lengths.upper_bound(0));
  lengths.erase(length);
  return lengths;
}

// Each stride is a count of the next smaller one. With another count, the
// larger strides may follow it or stay.
bool VisitLeadingDimensions(const IndexMap& own, const Shape& other_extents,
                            MapVisitor visit) {
  const std::optional<IndexMap::Digits> digits = own.ToDigits();
  if (!digits) return false;
  std::set<int64_t> strides;
  for (const auto& of_axis : *digits) {
    for (const IndexMap::Digit& digit : of_axis) {
      if (digit.stride > 0) strides.insert(digit.stride);
    }
  }
  int64_t unit = 1;
  for (const int64_t stride : strides) {
    for (const int64_t length : stride > unit
                                    ? OtherLengths(stride / unit, other_extents)
                                    : std::set<int64_t>()) {
      const std::string words = absl::StrCat("with a leading dimension of ",
                                             length * unit, ", not ", stride);
      const auto with_changes_up_to = [&](int64_t largest) {
        IndexMap::Digits changed = *digits;
        for (auto& of_axis : changed) {
          for (IndexMap::Digit& digit : of_axis) {
            if (digit.stride >= stride && digit.stride <= largest)
              digit.stride = digit.stride / stride * length * unit;
          }
        }
        return visit(IndexMap::OfDigits(own.shape(), own.offset, changed),
                     words);
      };
      if (with_changes_up_to(*strides.rbegin()) ||
          (stride < *strides.rbegin() && with_changes_up_to(stride)))
        return true;
    }
    unit = stride;
  }
  return false;
}

// Takes the element at source(i) for index i of an axis.
void Reindex(IndexMap& map, int axis,
             absl::FunctionRef<int64_t(int64_t)> source) {
  const std::vector<int64_t> terms = map.axes[axis];
  const int64_t first = terms[source(0)];
  for (int64_t index = 0; index < std::ssize(terms); ++index)
    map.axes[axis][index] = terms[source(index)] - first;
  map.offset += first;
}

bool VisitWrongIndices(const IndexMap& own, int axis, MapVisitor visit) {
  const int64_t extent = std::ssize(own.axes[axis]);
  if (extent < 2) return false;
  const std::string along = absl::StrCat(" along axis ", axis);
  const auto with = [&](absl::FunctionRef<int64_t(int64_t)> source,
                        const std::string& words) {
    IndexMap map = own;
    Reindex(map, axis, source);
    return visit(map, words + along);
  };
  if (with([](int64_t) { return 0; }, "without advancing")) return true;
  if (extent % 2 == 0 &&
      with([](int64_t i) { return i ^ 1; }, "with each pair exchanged"))
    return true;
  for (int64_t power = 2; power < extent; power *= 2) {
    for (const int64_t tile : {power, power / 2 * 3}) {
      if (with([=](int64_t i) { return i % tile; },
               absl::StrCat("without advancing beyond the first ", tile)) ||
          with([=](int64_t i) { return i / tile; },
               absl::StrCat("with each value used ", tile, " times")))
        return true;
    }
  }
  IndexMap doubled = own;
  for (int64_t& term : doubled.axes[axis]) term *= 2;
  if (visit(doubled, "with twice the step" + along)) return true;
  // A filter is flipped along all of its spatial axes, which are neighbours.
  IndexMap reversed = own;
  for (int last = axis; last < std::min(axis + 3, own.shape().size()); ++last) {
    const int64_t end = std::ssize(own.axes[last]);
    Reindex(reversed, last, [=](int64_t i) { return end - 1 - i; });
    if (visit(reversed, last == axis ? "backwards" + along
                                     : absl::StrCat("backwards along axes ",
                                                    axis, " to ", last)))
      return true;
  }
  return false;
}

bool VisitOffsets(const IndexMap& own, MapVisitor visit) {
  std::set<int64_t> distances = {3};
  for (const std::vector<int64_t>& terms : own.axes) {
    for (size_t index = 1; index < terms.size(); index *= 2)
      distances.insert(terms[index]);
  }
  IndexMap map = own;
  for (const int64_t distance : distances) {
    for (const int sign : {1, -1}) {
      map.offset = own.offset + sign * distance;
      if (visit(map,
                absl::StrCat("from ", distance,
                             distance == 1 ? " element too " : " elements too ",
                             sign > 0 ? "late" : "early")))
        return true;
    }
  }
  return false;
}

}  // namespace

bool VisitLikelyMaps(const Layout& layout, const Shape& other_extents,
                     MapVisitor visit) {
  const std::optional<IndexMap> own = IndexMap::Of(layout);
  const auto if_other = [&](const IndexMap& map, const std::string& words) {
    LeaveIfStopped();
    return map != own && visit(map, words);
  };
  if (layout.shape().size() >= 2 && VisitFormats(layout, if_other)) return true;
  if (!own) return false;
  if (VisitAxisOrders(*own, if_other)) return true;
  for (int axis = 0; axis < layout.shape().size(); ++axis) {
    if (VisitWrongIndices(*own, axis, if_other)) return true;
  }
  return VisitLeadingDimensions(*own, other_extents, if_other) ||
         VisitOffsets(*own, if_other);
}

std::string MapInWords(const IndexMap& map, const Layout& layout) {
  std::string found = map.StridesText();
  // Any of its own strides may be a leading dimension.
  Shape strides;
  for (const std::vector<int64_t>& terms : map.axes) {
    if (terms.size() > 1) strides.push_back(terms[1]);
  }
  VisitLikelyMaps(layout, strides,
                  [&](const IndexMap& likely, const std::string& words) {
                    if (likely == map) found = words;
                    return likely == map;
                  });
  return found;
}

}  // namespace npuref
