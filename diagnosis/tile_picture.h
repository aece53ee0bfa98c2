// A stored tensor's tiles as tables of text, for `npuref show`. A tile is the
// last two axes of the storage.

#ifndef NPUREF_DIAGNOSIS_TILE_PICTURE_H_
#define NPUREF_DIAGNOSIS_TILE_PICTURE_H_

#include <cstdint>
#include <optional>

#include "npuref/base/shape.h"
#include "npuref/base/table.h"
#include "npuref/base/tensor_view.h"
#include "npuref/layout/layout.h"

namespace npuref {

class TilePictures {
 public:
  // A larger tile is cut to so many rows and columns.
  static constexpr int64_t kMostCells = 64;

  explicit TilePictures(Layout layout);

  int64_t count() const { return ElementCount(grid_); }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  // A tile's coordinate along the other axes of the storage, and its first
  // byte.
  Shape IndexOf(int64_t tile) const { return Unravel(tile, grid_); }
  int64_t ByteOf(int64_t tile) const;

  // Each cell has its value or, without `data`, its logical coordinate. Padding
  // is a dot.
  Rows CellsOf(int64_t tile, std::optional<Bytes> data) const;

 private:
  const Layout layout_;
  Shape grid_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_TILE_PICTURE_H_
