// What the operators share when they write a golden.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/status.h"
#include "npuref/golden/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// Whether its first elements, up to many, are all one value.
bool SeemsConstant(const TensorRef& tensor) {
  const Layout& layout = tensor.layout;
  const int64_t count = ElementCount(layout.shape());
  const auto at = [&](int64_t index) {
    return ElementBytes(layout.type(), tensor.bytes,
                        *layout.Offset(Unravel(index, layout.shape())));
  };
  for (int64_t index = 1; index < std::min<int64_t>(count, 4096); ++index) {
    if (at(index) != at(0)) return false;
  }
  return count > 1;
}

}  // namespace

absl::StatusOr<std::vector<SharedTensor>> GoldenJob::Inputs() const {
  std::vector<SharedTensor> tensors;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, spec.Input(input, pool));
    if (input.IsRandom() && SeemsConstant(tensor.ref)) {
      warnings.push_back(absl::StrCat(
          "input ", Quoted(input.name), " is ",
          ElementValue(tensor.ref.layout.type(), tensor.ref.bytes, 0),
          " throughout, so it tests little: widen its range"));
    }
    if (!share) NPUREF_RETURN_IF_ERROR(writer.Add({input.name}, tensor.ref));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::vector<int64_t>> GoldenJob::Ranks(int64_t devices) const {
  NPUREF_ASSIGN_OR_RETURN(
      const Share::Range range,
      Within(spec.path, share.value_or(Share()).Of(devices)));
  std::vector<int64_t> ranks(range.size());
  std::iota(ranks.begin(), ranks.end(), range.begin);
  return ranks;
}

absl::Status GoldenJob::AddSlice(const GoldenName& name, const TensorRef& whole,
                                 const Slice& slice, const Storage& storage,
                                 const Shape& base) const {
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(whole, slice));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Within(name.File(),
             Layout::Make(whole.layout.type(), slice.shape, storage)));
  NPUREF_ASSIGN_OR_RETURN(const Tensor part,
                          Tensor::Copy(window, layout, {}, pool));
  Shape offset = slice.offset;
  for (int axis = 0; axis < base.size(); ++axis) offset[axis] += base[axis];
  return writer.Add(name, part.ref(), offset);
}

std::string RankFolder(int64_t rank) { return absl::StrCat("rank_", rank); }

}  // namespace npuref
