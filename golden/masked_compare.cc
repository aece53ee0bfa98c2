#include "npuref/golden/masked_compare.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/golden/dump_folders.h"
#include "npuref/layout/layout.h"

namespace npuref {
namespace {

// For each element of `shape`, whether it is judged.
absl::StatusOr<std::vector<bool>> BroadcastMask(const TensorRef& mask,
                                                const Shape& shape) {
  if (mask.layout.type() != DataType::kBool)
    return Invalid("the mask is ", Name(mask.layout.type()), ", not bool");
  const Shape& own = mask.layout.shape();
  Shape strides(shape.size(), 0);
  int64_t stride = 1;
  for (int from_end = 1; from_end <= own.size(); ++from_end) {
    const int64_t extent = own[own.size() - from_end];
    const int axis = shape.size() - from_end;
    if (axis < 0 || (extent != 1 && extent != shape[axis]))
      return Invalid("the mask's shape ", ToString(own),
                     " cannot be broadcast to ", ToString(shape));
    if (extent != 1) strides[axis] = stride;
    stride *= extent;
  }
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(mask, DataType::kBool));
  std::vector<bool> judged(ElementCount(shape));
  Shape coordinate(shape.size(), 0);
  int64_t offset = 0;
  for (auto is_judged : judged) {
    is_judged = plain.bytes()[offset] != std::byte{0};
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++coordinate[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(coordinate[axis], 0);
    }
  }
  return judged;
}

// Both tensors are plain, and of one type.
void CopyElement(const Tensor& from, int64_t source, Tensor& to,
                 int64_t place) {
  constexpr int64_t kBetweenChecks = 1 << 20;
  if (source % kBetweenChecks == 0) LeaveIfStopped();
  const DataType type = from.layout().type();
  if (Bits(type) > 4) {
    std::memcpy(&to.bytes()[place * ItemSize(type)],
                &from.bytes()[source * ItemSize(type)], ItemSize(type));
    return;
  }
  const std::byte nibble =
      from.bytes()[source / 2] >> (source % 2 * 4) & std::byte{0xF};
  std::byte& pair = to.bytes()[place / 2];
  pair = place % 2 == 0 ? (pair & std::byte{0xF0}) | nibble
                        : (pair & std::byte{0x0F}) | nibble << 4;
}

// The `count` elements that are judged, as a list.
absl::StatusOr<Tensor> JudgedElements(const TensorRef& tensor,
                                      const std::vector<bool>& judged,
                                      int64_t count, ThreadPool* pool) {
  const DataType type = tensor.layout.type();
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain, ToPlain(tensor, type, pool));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout, Layout::Make(type, {count}));
  NPUREF_ASSIGN_OR_RETURN(Tensor list, Tensor::Allocate(layout));
  int64_t place = 0;
  for (int64_t i = 0; i < std::ssize(judged); ++i) {
    if (judged[i]) CopyElement(plain, i, list, place++);
  }
  return list;
}

// Shares and metrics must count the judged elements alone.
absl::StatusOr<Comparison> CompareAsLists(const TensorRef& golden,
                                          const TensorRef& actual,
                                          const std::vector<bool>& judged,
                                          const CompareOptions& options,
                                          ThreadPool* pool) {
  const int64_t count = std::count(judged.begin(), judged.end(), true);
  if (count == 0)
    return Invalid("the mask is false everywhere, so nothing would be judged");
  NPUREF_ASSIGN_OR_RETURN(const Tensor wanted,
                          JudgedElements(golden, judged, count, pool));
  NPUREF_ASSIGN_OR_RETURN(const Tensor found,
                          JudgedElements(actual, judged, count, pool));
  return CompareDescribed(wanted.ref(), found.ref(), options, pool);
}

// With the golden's values wherever nothing is judged, the mismatches keep
// their coordinates.
absl::StatusOr<Comparison> CompareInPlace(const TensorRef& golden,
                                          const TensorRef& actual,
                                          const std::vector<bool>& judged,
                                          const CompareOptions& options,
                                          ThreadPool* pool) {
  const DataType type = actual.layout.type();
  NPUREF_ASSIGN_OR_RETURN(Tensor wanted, ToPlain(golden, type, pool));
  NPUREF_ASSIGN_OR_RETURN(Tensor found, ToPlain(actual, type, pool));
  for (int64_t i = 0; i < std::ssize(judged); ++i) {
    if (!judged[i]) CopyElement(wanted, i, found, i);
  }
  for (Tensor* side : {&wanted, &found}) {
    NPUREF_ASSIGN_OR_RETURN(*side,
                            Tensor::Copy(side->ref(), actual.layout, {}, pool));
  }
  return Compare(wanted.ref(), found.bytes(), options, pool);
}

}  // namespace

absl::StatusOr<Comparison> CompareMasked(const TensorRef& golden,
                                         const TensorRef& actual,
                                         const TensorRef& mask,
                                         const CompareOptions& options,
                                         ThreadPool* pool) {
  NPUREF_RETURN_IF_ERROR(actual.Check());
  if (golden.layout.shape() != actual.layout.shape())
    return Invalid("it is ", actual.layout.ToString(), ", but the golden is ",
                   golden.layout.ToString());
  NPUREF_ASSIGN_OR_RETURN(const std::vector<bool> judged,
                          BroadcastMask(mask, golden.layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result, CompareAsLists(golden, actual, judged, options, pool));
  result.layout = actual.layout.ToString();
  if (result.differences == 0) return result;

  NPUREF_ASSIGN_OR_RETURN(
      Comparison placed, CompareInPlace(golden, actual, judged, options, pool));
  if (result.passed) placed = {.first = std::move(placed.first)};
  result.first = std::move(placed.first);
  result.pattern = std::move(placed.pattern);
  result.cause = std::move(placed.cause);
  result.map = std::move(placed.map);
  return result;
}

}  // namespace npuref
