// Packs a block of a row-major matrix into the panels that the GEMM reads. A
// layout plan can do the same for any format, but takes two passes if the type
// changes.

#ifndef NPUREF_KERNELS_PACK_H_
#define NPUREF_KERNELS_PACK_H_

#include <cstddef>
#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref {

struct RowMajorBlock {
  DataType type;
  const std::byte* data;
  // Bytes from one row to the next.
  int64_t pitch;
  int64_t rows;
  int64_t columns;
};

// Writes panels of GemmPanelWidth() columns of type `packed`, and fills the
// last one up with zeros. A NaN may keep its payload. Returns false, having
// done nothing, if the current target has no loop for these two types.
bool PackPanels(const RowMajorBlock& block, DataType packed, std::byte* panels);

}  // namespace npuref

#endif  // NPUREF_KERNELS_PACK_H_
