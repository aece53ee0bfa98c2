// Groups of consecutive rows, as a mixture of experts has them.

#ifndef NPUREF_OPS_GROUP_LIST_H_
#define NPUREF_OPS_GROUP_LIST_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// How a tensor of integers lists them: by their ends, by their counts, or as
// pairs of an expert and a count.
enum class GroupListKind : uint8_t { kEnds, kCounts, kPairs };

struct RowGroup {
  int64_t expert;
  int64_t begin;
  int64_t end;
};

struct GroupList {
  // Fails unless a list can have this type and shape.
  absl::Status Check(const Layout& list) const;
  // The groups follow each other from row 0. Fails, naming the entry, if they
  // do not fit.
  absl::StatusOr<std::vector<RowGroup>> Read(const TensorRef& list) const;

  GroupListKind kind = GroupListKind::kEnds;
  int64_t experts = 0;
  int64_t rows = 0;
  // Whether rows may be left over after the last group.
  bool may_leave_rows = false;
};

}  // namespace npuref

#endif  // NPUREF_OPS_GROUP_LIST_H_
