#include "npuref/serialization/dump_slices.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/dump_file_name.h"

namespace npuref {
namespace {

constexpr std::string_view kSliceAttribute = "_sgt_json_info";

}  // namespace

absl::StatusOr<ThreadSlices> ThreadSlices::Of(const std::string& path,
                                              const Metadata& metadata) {
  ThreadSlices slices;
  const auto text = metadata.find(absl::StrCat("attr.", kSliceAttribute));
  if (text == metadata.end()) return slices;
  const std::optional<uint64_t> thread = ThreadOfDumpName(FullDumpName(path));
  if (!thread) return slices;
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField info,
      Within(kSliceAttribute, JsonField::Parse(text->second)));
  const JsonField mode = info["threadMode"];
  if (mode && (mode.IsBool() ? mode.Bool() : mode.Integer() != 0))
    slices.info_ = info;
  NPUREF_RETURN_IF_ERROR(Within(kSliceAttribute, info.status()));
  slices.thread_ = *thread;
  return slices;
}

absl::StatusOr<Shape> ThreadSlices::ShapeOf(std::string_view side, size_t index,
                                            const Shape& whole) const {
  if (!info_) return whole;
  const JsonField list = (*info_)[absl::StrCat(side, "_tensor_slice")];
  const std::vector<JsonField> threads = list.ItemsIfAny();
  if (!threads.empty() && thread_ >= threads.size())
    list.Fail(absl::StrCat("it has no thread ", thread_));
  const std::vector<JsonField> tensors = thread_ < threads.size()
                                             ? threads[thread_].Items()
                                             : std::vector<JsonField>();
  const std::vector<JsonField> ranges = index < tensors.size()
                                            ? tensors[index].ItemsIfAny()
                                            : std::vector<JsonField>();
  Shape shape = whole;
  if (!ranges.empty() && std::ssize(ranges) != whole.size())
    tensors[index].Fail("expected a range for each axis of " + ToString(whole));
  for (int axis = 0; axis < whole.size() && axis < std::ssize(ranges); ++axis) {
    const int64_t lower = ranges[axis]["lower"].Integer();
    const int64_t higher = ranges[axis]["higher"].Integer();
    if (0 <= lower && lower <= higher && higher <= whole[axis]) {
      shape[axis] = higher - lower;
    } else {
      ranges[axis].Fail("it does not lie within " + ToString(whole));
    }
  }
  NPUREF_RETURN_IF_ERROR(Within(kSliceAttribute, info_->status()));
  return shape;
}

}  // namespace npuref
