#include "npuref/golden/cases/idle_keys.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"

namespace npuref {
namespace {

// Such a case is cut over ranks as a MatMul or by a device matrix, and the
// judge reads it as its own operator or as a MatMul.
void WarnOfUnknownExternalKeys(const Case& spec, Warnings& warnings) {
  if (IsOneOf(spec.op, kGraphCase)) return;
  const std::vector<std::string_view> common = CommonCaseKeys();
  const Operator* own = FindOperator(spec.op);
  for (const auto& [key, value] : spec.root.Members()) {
    const bool is_known = std::ranges::count(common, key) > 0 ||
                          key == "dev_matrix" ||
                          FindOperator("MatMul")->HasOption(key) ||
                          (own != nullptr && own->HasOption(key));
    if (!is_known)
      warnings.push_back(absl::StrCat(
          "key ", Quoted(key),
          " is ignored; your operator's own attributes go in \"attrs\""));
  }
  if (spec.root["strategy"] || spec.root["dev_matrix"]) return;
  for (const std::vector<CaseTensor>* tensors : {&spec.inputs, &spec.outputs}) {
    for (const CaseTensor& tensor : *tensors) {
      if (tensor.field["tensor_map"])
        warnings.push_back(
            absl::StrCat("the tensor_map of ", Quoted(tensor.name),
                         " is ignored, since the case has no dev_matrix"));
    }
  }
}

}  // namespace

void WarnOfIdleKeys(const Case& spec, const BoundCase* bound,
                    Warnings& warnings) {
  for (const CaseTensor& input : spec.inputs) {
    if (input.stored && input.IsRandom())
      warnings.push_back(absl::StrCat("\"stored\" is ignored for ",
                                      Quoted(input.name),
                                      ", which has neither a file nor values"));
  }
  if (bound == nullptr) return WarnOfUnknownExternalKeys(spec, warnings);
  if (bound->problem != nullptr) {
    warnings.insert(warnings.end(), bound->problem->warnings().begin(),
                    bound->problem->warnings().end());
    return;
  }
  for (size_t node = 0; node < bound->plan->nodes.size(); ++node) {
    const Problem* problem = bound->plan->nodes[node].problem.get();
    if (problem == nullptr) continue;
    for (const std::string& warning : problem->warnings())
      warnings.push_back(absl::StrCat(
          "node ", Quoted(bound->graph->nodes[node].name), ": ", warning));
  }
}

}  // namespace npuref
