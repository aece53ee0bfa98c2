#include "npuref/ops/group_list.h"

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/ops/gemm/held_tensor.h"

namespace npuref {

absl::Status GroupList::Check(const Layout& list) const {
  const Shape& shape = list.shape();
  const bool has_pairs = kind == GroupListKind::kPairs;
  const Shape needed =
      has_pairs ? Shape{shape.empty() ? experts : shape[0], 2} : Shape{experts};
  if (IsInteger(list.type()) && shape == needed) return absl::OkStatus();
  return Invalid("it is ", list.ToString(), ", not integers of shape ",
                 ToString(needed));
}

absl::StatusOr<std::vector<RowGroup>> GroupList::Read(
    const TensorRef& list) const {
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor plain,
                          HeldTensor::Plain(list, DataType::kInt64));
  const auto* numbers = plain.as<int64_t>();
  std::vector<RowGroup> groups;
  int64_t begin = 0;
  for (int64_t i = 0; i < list.layout.shape()[0]; ++i) {
    const bool has_pairs = kind == GroupListKind::kPairs;
    const int64_t expert = has_pairs ? numbers[2 * i] : i;
    const int64_t number = numbers[has_pairs ? 2 * i + 1 : i];
    const int64_t base = kind == GroupListKind::kEnds ? 0 : begin;
    if (expert < 0 || expert >= experts)
      return Invalid("entry ", i, " names expert ", expert, " of ", experts);
    if (number < begin - base || number > rows - base) {
      return Invalid("entry ", i, " is ", number, "; after ", begin, " of ",
                     rows, " rows it must be from ", begin - base, " to ",
                     rows - base);
    }
    groups.push_back({.expert = expert, .begin = begin, .end = base + number});
    begin = base + number;
  }
  if (begin != rows && !may_leave_rows)
    return Invalid("the groups end at row ", begin, ", and not at ", rows);
  return groups;
}

}  // namespace npuref
