#include "npuref/diagnosis/inference/index_map.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace npuref {
namespace {

std::optional<std::vector<IndexMap::Digit>> DigitsOfAxis(
    const std::vector<int64_t>& terms) {
  const int64_t extent = std::ssize(terms);
  std::vector<IndexMap::Digit> digits;
  for (int64_t block = 1; block < extent; block *= digits.back().extent) {
    const int64_t stride = terms[block];
    int64_t index = block;
    while (index < extent &&
           terms[index] == terms[index % block] + index / block * stride)
      ++index;
    const int64_t run =
        index == extent ? CeilDiv(extent, block) : index / block;
    if (run < 2) return std::nullopt;
    digits.push_back({.extent = run, .stride = stride});
  }
  if (digits.empty()) digits.push_back({.extent = 1, .stride = 0});
  return digits;
}

}  // namespace

std::optional<IndexMap> IndexMap::Of(const Layout& layout) {
  const Shape& shape = layout.shape();
  if (ElementCount(shape) == 0) return std::nullopt;
  const Shape origin(shape.size(), 0);
  IndexMap map = {.offset = *layout.Offset(origin)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t>& terms = map.axes.emplace_back();
    for (Shape at = origin; at[axis] < shape[axis]; ++at[axis])
      terms.push_back(*layout.Offset(at) - map.offset);
  }
  constexpr int64_t kProbes = 7;
  for (int64_t probe = 1; probe <= kProbes; ++probe) {
    const Shape at =
        Unravel((ElementCount(shape) - 1) * probe / kProbes, shape);
    if (map.At(at.begin()) != *layout.Offset(at)) return std::nullopt;
  }
  return map;
}

IndexMap IndexMap::OfDigits(const Shape& shape, int64_t offset,
                            const Digits& digits) {
  IndexMap map = {.offset = offset};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t>& terms = map.axes.emplace_back(shape[axis]);
    int64_t block = 1;
    for (const Digit& digit : digits[axis]) {
      const int64_t end = std::min(block * digit.extent, shape[axis]);
      for (int64_t index = block; index < end; ++index)
        terms[index] = terms[index - block] + digit.stride;
      block = end;
    }
  }
  return map;
}

Shape IndexMap::shape() const {
  Shape extents;
  for (const std::vector<int64_t>& terms : axes)
    extents.push_back(std::ssize(terms));
  return extents;
}

std::optional<IndexMap::Digits> IndexMap::ToDigits() const {
  Digits digits;
  for (const std::vector<int64_t>& terms : axes) {
    std::optional<std::vector<Digit>> of_axis = DigitsOfAxis(terms);
    if (!of_axis) return std::nullopt;
    digits.push_back(*std::move(of_axis));
  }
  return digits;
}

Json IndexMap::ToJson() const {
  const std::optional<Digits> digits = ToDigits();
  if (!digits) return nullptr;
  Json lists = Json::array();
  for (const std::vector<Digit>& of_axis : *digits) {
    Json& list = lists.emplace_back(Json::array());
    for (const Digit& digit : of_axis)
      list.push_back({digit.extent, digit.stride});
  }
  return {{"offset", offset}, {"axes", std::move(lists)}};
}

std::string IndexMap::StridesText() const {
  const std::optional<Digits> digits = ToDigits();
  if (!digits) return "from other places";
  std::vector<std::string> texts;
  for (const std::vector<Digit>& of_axis : *digits) {
    std::string& text = texts.emplace_back();
    for (const Digit& digit : of_axis) {
      absl::StrAppend(&text, digit.stride);
      if (&digit != &of_axis.back())
        absl::StrAppend(&text, " for ", digit.extent, " steps then ");
    }
  }
  return absl::StrCat(
      "with strides [", absl::StrJoin(texts, ", "), "]",
      offset == 0 ? "" : absl::StrCat(" from element ", offset));
}

}  // namespace npuref
