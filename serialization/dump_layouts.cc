#include "npuref/serialization/dump_layouts.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/format.h"

namespace npuref {
namespace {

// The storages that give the tensor's stored shape, the likeliest first: by its
// own origin format if it states one, then by `suggested`, then by any other.
std::vector<Storage> FittingStorages(const ArrayInfo& info,
                                     const TensorNotes& notes,
                                     const std::string& suggested) {
  const absl::StatusOr<Format> format = Format::Parse(notes.storage.format);
  if (!format.ok() || !notes.origin_shape || info.shape.empty()) return {};
  const int rank = notes.origin_shape->size();
  std::vector<std::string> origins = {""};
  if (!format->plain() && !format->formula().matrix && rank >= 4) {
    origins = {"NCHW", "NHWC", "HWCN", "CHWN"};
    if (rank > 4) origins = {"NCDHW", "NDHWC", "DHWCN", "DHWNC"};
    std::ranges::stable_partition(origins, [&](const std::string& origin) {
      return origin == suggested;
    });
  }
  if (!notes.storage.origin.empty())
    origins.insert(origins.begin(), notes.storage.origin);
  std::vector<Storage> fits;
  for (const std::string& origin : origins) {
    const Storage storage = {notes.storage.format, origin,
                             notes.storage.options};
    if (std::optional<Storage> fit =
            FitC0(info.type, *notes.origin_shape, storage, info.shape))
      fits.push_back(*std::move(fit));
  }
  return fits;
}

// The extent of the axis with that letter in `order`, if it has one.
std::optional<int64_t> ExtentInOrder(const Shape& shape,
                                     const std::string& order, char letter) {
  const size_t axis = order.find(letter);
  if (std::ssize(order) != shape.size() || axis == std::string::npos)
    return std::nullopt;
  return shape[static_cast<int>(axis)];
}

}  // namespace

void FitDumpedLayouts(std::span<const ArrayInfo> arrays,
                      std::span<TensorNotes> notes) {
  const size_t inputs = std::ranges::count_if(
      arrays,
      [](const ArrayInfo& info) { return info.name.starts_with("input."); });
  for (size_t i = inputs; i < arrays.size(); ++i) {
    const std::vector<Storage> fits = FittingStorages(arrays[i], notes[i], "");
    if (!fits.empty()) notes[i].storage = fits[0];
  }
  // An operator mostly keeps the order of its axes.
  std::string order;
  std::optional<int64_t> channels;
  if (inputs < arrays.size()) {
    const TensorNotes& output = notes[inputs];
    order = output.storage.origin.empty() ? output.storage.format
                                          : output.storage.origin;
    channels = ExtentInOrder(output.origin_shape.value_or(arrays[inputs].shape),
                             order, 'C');
  }
  for (size_t i = 0; i < inputs; ++i) {
    // But beside a feature map, a filter has an order of its own, in which its
    // N is the output's C.
    const absl::StatusOr<Format> format =
        Format::Parse(notes[i].storage.format);
    const bool is_filter =
        inputs > 1 && format.ok() && format->entry().family == Family::kFilter;
    std::vector<Storage> fits =
        FittingStorages(arrays[i], notes[i], is_filter ? "" : order);
    std::ranges::stable_partition(fits, [&](const Storage& fit) {
      return is_filter && channels &&
             ExtentInOrder(*notes[i].origin_shape, fit.origin, 'N') == channels;
    });
    if (!fits.empty()) notes[i].storage = fits[0];
  }
}

}  // namespace npuref
