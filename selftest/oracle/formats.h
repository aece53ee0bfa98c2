// The storage formats as per-element index formulas. This shares no code with
// the planner or its table.

#ifndef NPUREF_SELFTEST_ORACLE_FORMATS_H_
#define NPUREF_SELFTEST_ORACLE_FORMATS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/storage.h"

namespace npuref::oracle {

struct Placement {
  Shape storage_shape;
  // The stored index of each logical element, in row-major order.
  std::vector<int64_t> offsets;
};

// `storage` has the table's names. A shape for a format with named axes has
// them all, and must not be empty.
Placement Place(DataType type, const Shape& shape, const Storage& storage);

// The bits of an element that has at most 64.
uint64_t Get(DataType type, std::span<const std::byte> data, int64_t index);
void Put(DataType type, std::span<std::byte> data, int64_t index,
         uint64_t bits);

}  // namespace npuref::oracle

#endif  // NPUREF_SELFTEST_ORACLE_FORMATS_H_
