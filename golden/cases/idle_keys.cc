#include "npuref/golden/cases/idle_keys.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/golden/cases/stored_bits.h"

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

void WarnOfBitsTakenAsValues(const Case& spec, const CaseTensor& input,
                             Warnings& warnings) {
  if (input.stored || input.file.empty() || !input.type) return;
  const DataType bits =
      Bits(*input.type) == 8 ? DataType::kUint8 : DataType::kUint16;
  if (!MayBeBitsOf(bits, *input.type)) return;
  const absl::StatusOr<Array> array = spec.FileOf(input);
  if (!array.ok() || array->view.type != bits) return;
  warnings.push_back(
      absl::StrCat("the file of ", Quoted(input.name), " is ", Name(bits),
                   ", and its values are cast to ", Name(*input.type),
                   "; if they are that type's bits, say \"stored\": true"));
}

}  // namespace

void WarnOfIdleKeys(const Case& spec, const BoundCase* bound,
                    Warnings& warnings) {
  for (const CaseTensor& input : spec.inputs) {
    WarnOfBitsTakenAsValues(spec, input, warnings);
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
