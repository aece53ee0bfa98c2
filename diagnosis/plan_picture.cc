#include "npuref/diagnosis/plan_picture.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

constexpr int64_t kCellWidth = 110;
constexpr int64_t kCellHeight = 40;
constexpr int64_t kMargin = 20;

// Draws one tensor to the right of `width`, and grows the picture's size.
void Draw(std::string_view name, const Shape& shape, const Sharding& sharding,
          int64_t& width, int64_t& height, std::string& svg) {
  const int row_axis = shape.size() - 2;
  std::map<std::pair<int64_t, int64_t>, std::vector<int64_t>> holders;
  for (int64_t rank = 0; rank < sharding.devices(); ++rank) {
    const Slice slice = sharding.SliceOf(shape, rank);
    const auto part = [&](int axis) {
      return slice.offset[axis] / std::max<int64_t>(slice.shape[axis], 1);
    };
    if (std::all_of(slice.offset.begin(), slice.offset.begin() + row_axis,
                    [](int64_t at) { return at == 0; })) {
      holders[{part(row_axis), part(row_axis + 1)}].push_back(rank);
    }
  }
  absl::StrAppendFormat(&svg,
                        "<text x='%d' y='20'>%s %s</text>\n<text x='%d' y='38' "
                        "fill='#555'>slices of %s</text>\n",
                        width, name, ToString(shape), width,
                        ToString(sharding.SliceOf(shape, 0).shape));
  for (auto& [cell, ranks] : holders) {
    const int64_t x = width + cell.second * kCellWidth;
    const int64_t y = 48 + cell.first * kCellHeight;
    const std::string more =
        ranks.size() > 4 ? absl::StrCat(" +", ranks.size() - 2) : "";
    if (!more.empty()) ranks.resize(2);
    absl::StrAppendFormat(
        &svg,
        "<rect x='%d' y='%d' width='%d' height='%d' fill='hsl(%d,60%%,85%%)' "
        "stroke='#333'/><text x='%d' y='%d' text-anchor='middle'>%s%s</text>\n",
        x, y, kCellWidth, kCellHeight, ranks[0] * 360 / sharding.devices(),
        x + kCellWidth / 2, y + 25, absl::StrJoin(ranks, " "), more);
    height = std::max(height, y + kCellHeight + kMargin);
  }
  width +=
      std::max<int64_t>(sharding.Cut(row_axis + 1), 2) * kCellWidth + kMargin;
}

}  // namespace

std::string PlanPicture(const MatMulPlan& plan) {
  int64_t width = kMargin;
  int64_t height = 0;
  std::string body;
  Draw("A", plan.shapes.a, plan.a, width, height, body);
  Draw("B", plan.shapes.b, plan.b, width, height, body);
  Draw("result", plan.out_shape, plan.out, width, height, body);
  return absl::StrCat("<svg xmlns='http://www.w3.org/2000/svg' width='", width,
                      "' height='", height,
                      "' font-family='sans-serif' font-size='13'>\n<rect "
                      "width='100%' height='100%' fill='white'/>\n",
                      body, "</svg>\n");
}

}  // namespace npuref
