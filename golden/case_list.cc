#include "npuref/golden/case_list.h"

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/catalog/input_values.h"
#include "npuref/golden/checked_case.h"

namespace npuref {
namespace {

absl::Status CheckSize(const CheckedCase& checked) {
  double bytes = 0;
  for (const CaseTensor& input : checked.spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, checked.spec.LayoutOf(input));
    bytes += static_cast<double>(layout.byte_size());
  }
  for (const Layout& output : checked.bound->problem->outputs())
    bytes += static_cast<double>(output.byte_size());
  if (bytes <= kMaxVendorCaseBytes) return absl::OkStatus();
  return Invalid("its tensors have ", bytes, " bytes, and the limit is ",
                 kMaxVendorCaseBytes);
}

// Of each random input, one element is enough to try its range.
absl::Status TryInputs(const CheckedCase& checked) {
  const Case& spec = checked.spec;
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, spec.LayoutOf(input));
    SharedTensor tensor = {.ref = {.layout = layout}};
    if (input.field["values"]) {
      NPUREF_ASSIGN_OR_RETURN(tensor, spec.Input(input, nullptr));
    } else if (input.IsRandom() && !input.formula) {
      CaseTensor one = input;
      one.shape = {1};
      one.storage = {};
      NPUREF_RETURN_IF_ERROR(spec.Input(one, nullptr).status());
    }
    inputs.push_back(std::move(tensor));
  }
  if (checked.bound->op == nullptr) return absl::OkStatus();
  Warnings ignored;
  return CheckInputValues(*checked.bound->op, *checked.bound->problem,
                          checked.bound->ByPort(inputs), ignored);
}

absl::Status CheckComputable(const std::string& path,
                             const GoldenOptions& options, const CaseFile& file,
                             const CaseText& text) {
  Warnings ignored;
  NPUREF_ASSIGN_OR_RETURN(const CheckedCase checked,
                          CheckedCase::Of(path, text, options, ignored));
  if (!checked.bound) return absl::OkStatus();
  if (file.skips_bad_cases) NPUREF_RETURN_IF_ERROR(CheckSize(checked));
  return TryInputs(checked);
}

}  // namespace

void MarkSkippedCases(const std::string& path, const GoldenOptions& options,
                      CaseFile& file, ThreadPool* pool) {
  ParallelFor(pool, std::ssize(file.cases), [&](int64_t task, int /*worker*/) {
    CaseText& text = file.cases[task];
    if (text.skip_reason.empty())
      text.skip_reason = CheckComputable(path, options, file, text).message();
    if (!text.skip_reason.empty() && !text.place.empty())
      text.skip_reason = absl::StrCat(text.place, ": ", text.skip_reason);
  });
}

}  // namespace npuref
