#include "npuref/golden/golden_extras.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

absl::StatusOr<GoldenTree> ParseGoldenTree(std::string_view text) {
  constexpr std::string_view kNames[] = {"npuref", "samples", "header", "ttk"};
  return text.empty() ? GoldenTree::kOwn
                      : ParseChoice<GoldenTree>("tree", text, kNames);
}

GoldenExtras::GoldenExtras(const Case& spec, GoldenWriter& writer,
                           GoldenTree tree, std::optional<Poison> poison)
    : writer_(writer), tree_(tree), poison_(poison) {
  if (!spec.outputs.empty()) first_output_ = spec.outputs[0].name;
  for (const CaseTensor& input : spec.inputs)
    input_places_.emplace(input.name, input_places_.size());
  writer.SetHook([this](GoldenName& name, const TensorRef& tensor) {
    return BeforeAdding(name, tensor);
  });
}

std::string GoldenExtras::SampleFileName(const GoldenName& name) const {
  if (name.IsResult())
    return name.name == first_output_ ? "golden" : "golden_" + name.name;
  return absl::StrCat("x", input_places_.at(name.name) + 1, "_gm");
}

absl::Status GoldenExtras::AddPrefill(const GoldenName& output,
                                      const Layout& layout) {
  const GoldenName name = {
      .name = output.name, .role = Role::kPrefill, .folder = output.folder};
  NPUREF_ASSIGN_OR_RETURN(const Tensor prefill, Poison::Prefill(layout));
  NPUREF_RETURN_IF_ERROR(writer_.AddAsItIs(name, prefill.ref()));
  return tree_ == GoldenTree::kHeader ? header_.Add(name, prefill.ref())
                                      : absl::OkStatus();
}

absl::StatusOr<SharedTensor> GoldenExtras::BeforeAdding(
    GoldenName& name, const TensorRef& tensor) {
  SharedTensor result = {.ref = tensor};
  if (name.IsResult() && !first_output_) first_output_ = name.name;
  if (tree_ == GoldenTree::kSamples) name.stem = SampleFileName(name);
  if (poison_ && name.role == Role::kInput) {
    NPUREF_ASSIGN_OR_RETURN(std::optional<Tensor> poisoned,
                            poison_->InPadding(tensor));
    if (poisoned) result = SharedTensor::Of(*std::move(poisoned));
  }
  if (poison_ && name.role == Role::kOutput)
    NPUREF_RETURN_IF_ERROR(AddPrefill(name, tensor.layout));
  if (tree_ == GoldenTree::kHeader)
    NPUREF_RETURN_IF_ERROR(header_.Add(name, result.ref));
  return result;
}

}  // namespace npuref
