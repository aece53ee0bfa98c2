#include "npuref/diagnosis/tile_picture.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "npuref/verdict/element.h"

namespace npuref {

TilePictures::TilePictures(Layout layout)
    : layout_(std::move(layout)), grid_(layout_.storage_shape()) {
  for (int64_t* side : {&columns_, &rows_}) {
    if (grid_.empty()) break;
    *side = grid_.back();
    grid_.pop_back();
  }
}

int64_t TilePictures::ByteOf(int64_t tile) const {
  return tile * rows_ * columns_ * Bits(layout_.type()) / 8;
}

Rows TilePictures::CellsOf(int64_t tile, std::optional<Bytes> data) const {
  const auto cell = [&](int64_t element) -> std::string {
    const std::optional<Shape> logical = layout_.Coordinate(element);
    if (!logical) return ".";
    return data ? ElementValue(layout_.type(), *data, element)
                : absl::StrJoin(*logical, ",");
  };
  Rows cells(std::min(rows_, kMostCells));
  for (int64_t row = 0; row < std::ssize(cells); ++row) {
    for (int64_t column = 0; column < std::min(columns_, kMostCells); ++column)
      cells[row].push_back(cell((tile * rows_ + row) * columns_ + column));
  }
  return cells;
}

}  // namespace npuref
