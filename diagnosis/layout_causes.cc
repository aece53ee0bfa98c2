// The values are right, and lie elsewhere in the buffer.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/judge.h"

namespace npuref {
namespace {

// Where a hypothesis puts an element, counted in elements. None if it is lost.
using Address = absl::FunctionRef<std::optional<int64_t>(const Shape&)>;

// Whether some border of the tensor is not at those addresses. Rounding is
// scattered, so that is no chance.
bool LeavesOutBorder(const Evidence& evidence, Address address) {
  const int64_t capacity =
      std::ssize(evidence.actual) * 8 / Bits(evidence.type());
  const auto is_missing = [&](const Element& element) {
    const std::optional<int64_t> offset = address(element.coordinate);
    return offset && *offset >= 0 && *offset < capacity &&
           !Evidence::Matches(
               ElementNumber(evidence.type(), evidence.actual, *offset),
               evidence.Moved(element.golden));
  };
  return std::ranges::any_of(
      evidence.borders, [&](const std::vector<Element>& border) {
        return 2 * std::ranges::count_if(border, is_missing) >=
               std::ssize(border);
      });
}

// The share of the wrong samples that the buffer has at those addresses, if
// that is enough and the right ones are there too. Of a buffer that is too
// short, at least a quarter must be in reach.
double ShareAt(const Evidence& evidence, Address address,
               std::optional<DataType> stored_as = {}) {
  const DataType type = stored_as.value_or(evidence.type());
  const int64_t capacity = std::ssize(evidence.actual) * 8 / Bits(type);
  double share = 0;
  for (const std::vector<Sample>* samples :
       {&evidence.wrong, &evidence.right}) {
    const auto total = static_cast<double>(samples->size());
    double hits = 0;
    double misses = 0;
    std::set<double> values;
    for (const Sample& sample : *samples) {
      const std::optional<int64_t> offset = address(sample.coordinate);
      if (!offset || *offset < 0 || *offset >= capacity) continue;
      Prediction prediction = evidence.Moved(sample.golden);
      if (stored_as)
        prediction.slack += std::max(Spacing(type, sample.golden),
                                     Spacing(evidence.type(), sample.golden));
      const double found = ElementNumber(type, evidence.actual, *offset);
      // It has to come much closer than the element's own place does.
      const bool closer = samples == &evidence.right ||
                          !(4 * std::fabs(found - sample.golden) >=
                            std::fabs(sample.actual - sample.golden));
      const bool hit = closer && Evidence::Matches(found, prediction);
      ++(hit ? hits : misses);
      if (hit && !std::isnan(found)) values.insert(found);
      if (misses > (1 - Evidence::kEnough) * total) return 0;
    }
    if (samples == &evidence.right) break;
    if (hits < 3 || 4 * hits < total || values.size() < 2) return 0;
    share = hits / (hits + misses);
  }
  const bool holds = share >= Evidence::kEnough &&
                     (stored_as || !LeavesOutBorder(evidence, address));
  return holds ? share : 0;
}

// A buffer that is merely too long or too short is explained by no layout.
bool Moves(const Evidence& evidence, Address address) {
  return std::ranges::any_of(evidence.wrong, [&](const Sample& s) {
    return address(s.coordinate) != *evidence.layout().Offset(s.coordinate);
  });
}

double ShareIn(const Evidence& evidence, const absl::StatusOr<Layout>& layout) {
  if (!layout.ok()) return 0;
  const auto address = [&](const Shape& at) { return *layout->Offset(at); };
  const double share = ShareAt(evidence, address);
  return share > 0 && (layout->byte_size() == std::ssize(evidence.actual) ||
                       Moves(evidence, address))
             ? share
             : 0;
}

// A pitch that puts much of the tensor beyond the buffer is borne out by
// little. The gaps between its rows must then hold one filling, and not further
// values.
bool HasIdleGaps(const Evidence& evidence, int64_t row_length, int64_t pitch) {
  constexpr int64_t kProbes = 32;
  const int64_t capacity =
      std::ssize(evidence.actual) * 8 / Bits(evidence.type());
  const int64_t rows =
      ElementCount(evidence.layout().storage_shape()) / row_length;
  if (4 * capacity >= 3 * rows * pitch) return true;
  std::set<std::string> fillings;
  for (int64_t probe = 0; probe < kProbes; ++probe) {
    const int64_t place = probe * (capacity / pitch) / kProbes * pitch +
                          row_length + probe * 7 % (pitch - row_length);
    if (place < capacity)
      fillings.insert(ElementBytes(evidence.type(), evidence.actual, place));
  }
  return fillings.size() <= 2;
}

// The extents that an axis of this one may have been padded to.
std::set<int64_t> Pitches(int64_t extent, int64_t filling) {
  std::set<int64_t> pitches = {filling};
  for (int64_t step = 2; step <= 1024; step *= 2)
    pitches.insert({RoundUp(extent, step), extent + step / 2,
                    RoundUp(extent, step) + step});
  pitches.erase(pitches.begin(), pitches.upper_bound(extent));
  return pitches;
}

}  // namespace

void OtherC0(const Evidence& evidence, BestCause& best) {
  const Layout& layout = evidence.layout();
  Storage storage = layout.storage();
  const int64_t own = storage.options.c0.value_or(DefaultC0(layout.type()));
  for (int64_t c0 = 2; c0 <= 128; c0 *= 2) {
    storage.options.c0 = c0;
    if (c0 != own)
      best.Offer(ShareIn(evidence,
                         Layout::Make(layout.type(), layout.shape(), storage)),
                 "c0", "C0 is ", c0, ", not ", own);
  }
}

void OtherFormat(const Evidence& evidence, BestCause& best) {
  const Layout& layout = evidence.layout();
  const Storage own = layout.storage();
  const int rank = layout.shape().size();
  const std::string origin = own.origin != "ND" ? own.origin
                             : rank == 4        ? "NCHW"
                             : rank == 5        ? "NCDHW"
                                                : "ND";
  for (const FormatEntry& entry : FormatTable()) {
    if (entry.name == own.format ||
        (rank < 4 && entry.family != Family::kMatrix && entry.name != "ND"))
      continue;
    const Storage storage = {std::string(entry.name),
                             entry.family == Family::kMatrix ? "" : origin};
    best.Offer(
        ShareIn(evidence, Layout::Make(layout.type(), layout.shape(), storage)),
        "format", "it is in ", entry.name, ", not ", own.format);
  }
}

void TransposedResult(const Evidence& evidence, BestCause& best) {
  const Layout& layout = evidence.layout();
  for (const Storage& storage : {layout.storage(), Storage()}) {
    const absl::StatusOr<Layout> other =
        Layout::Make(layout.type(), layout.Transposed().shape(), storage);
    if (other.ok() && layout.shape().size() >= 2)
      best.Offer(ShareIn(evidence, other->Transposed()), "transpose",
                 "it is the transpose, in ", storage.format);
  }
}

void OtherType(const Evidence& evidence, BestCause& best) {
  using enum DataType;
  const Layout& layout = evidence.layout();
  for (const DataType type : {kFloat16, kBFloat16, kFloat32, kFloat64, kInt8,
                              kInt16, kInt32, kInt64}) {
    const absl::StatusOr<Layout> other =
        Layout::Make(type, layout.shape(), layout.storage());
    if (type == layout.type() || !other.ok() ||
        other->byte_size() != std::ssize(evidence.actual))
      continue;
    best.Offer(ShareAt(
                   evidence,
                   [&](const Shape& at) { return *other->Offset(at); }, type),
               "dtype", "it is ", Name(type), ", not ", Name(layout.type()));
  }
}

void ConvertedTwice(const Evidence& evidence, BestCause& best) {
  const Layout& layout = evidence.layout();
  // The second conversion takes the first one's buffer as a plain tensor: of
  // the logical shape, or of the stored one.
  for (const Shape& shape : {layout.shape(), layout.storage_shape()}) {
    const absl::StatusOr<Layout> again =
        Layout::Make(layout.type(), shape, layout.storage());
    if (!again.ok()) continue;
    const auto address = [&](const Shape& at) -> std::optional<int64_t> {
      const int64_t once = *layout.Offset(at);
      if (once >= ElementCount(shape)) return std::nullopt;
      return *again->Offset(Unravel(once, shape));
    };
    const double share = ShareAt(evidence, address);
    if (share > 0 && Moves(evidence, address))
      best.Offer(share, "converted-twice", "it was converted to ",
                 layout.storage().format, " twice");
  }
}

void RowPitch(const Evidence& evidence, BestCause& best) {
  const Layout& layout = evidence.layout();
  const Shape& stored = layout.storage_shape();
  const int64_t capacity =
      std::ssize(evidence.actual) * 8 / Bits(layout.type());
  int64_t inner = 1;
  for (int axis = stored.size() - 1; axis > 0; inner *= stored[axis--]) {
    Shape padded = stored;
    for (const int64_t pitch : Pitches(
             stored[axis], capacity / (ElementCount(stored) / stored[axis]))) {
      padded[axis] = pitch;
      if (!CheckShape(padded).ok()) continue;
      const auto address = [&](const Shape& at) {
        return Ravel(Unravel(*layout.Offset(at), stored), padded);
      };
      const double share = ShareAt(evidence, address);
      if (share > 0 && Moves(evidence, address) &&
          HasIdleGaps(evidence, stored[axis] * inner, pitch * inner))
        best.Offer(share, "row-pitch", "its rows lie at a pitch of ",
                   pitch * inner, " elements, not ", stored[axis] * inner);
    }
  }
}

void ShiftedBuffer(const Evidence& evidence, BestCause& best) {
  constexpr int64_t kReach = 4096;
  const Layout& layout = evidence.layout();
  const int64_t capacity =
      std::ssize(evidence.actual) * 8 / Bits(layout.type());
  const bool has_right_part = evidence.findings != nullptr &&
                              10 * evidence.findings->comparison.mismatches <
                                  9 * evidence.findings->comparison.elements;
  // Wherever a sample's value is found nearby, that suggests a shift.
  std::set<int64_t> tried = {0};
  for (const size_t third : {1, 2}) {
    const Sample& anchor = evidence.wrong[evidence.wrong.size() * third / 3];
    const Prediction prediction = evidence.Moved(anchor.golden);
    const int64_t home = *layout.Offset(anchor.coordinate);
    const int64_t end = std::min(capacity, home + kReach + 1);
    double nearby[kNumberChunk];
    for (int64_t first = std::max<int64_t>(home - kReach, 0); first < end;
         first += kNumberChunk) {
      const int64_t size = std::min(kNumberChunk, end - first);
      ElementNumbers(layout.type(), evidence.actual, first, size, nearby);
      for (int64_t i = 0; i < size && tried.size() < 500; ++i) {
        const int64_t shift = first + i - home;
        // Where much is in its place, a far shift is borne out by too little:
        // two blocks may have changed places.
        if (has_right_part && 4 * std::abs(shift) > capacity) continue;
        if (!Evidence::Matches(nearby[i], prediction) ||
            !tried.insert(shift).second)
          continue;
        best.Offer(ShareAt(evidence,
                           [&](const Shape& at) {
                             return *layout.Offset(at) + shift;
                           }),
                   "shifted", "the buffer is shifted by ", std::abs(shift),
                   " elements towards its ", shift > 0 ? "end" : "start");
      }
    }
  }
}

}  // namespace npuref
