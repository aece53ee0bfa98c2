// The calls of the vendor's aclnn library, and the operator that each comes to.

#ifndef NPUREF_GOLDEN_CASES_ACLNN_CALLS_H_
#define NPUREF_GOLDEN_CASES_ACLNN_CALLS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/golden/cases/vendor_row.h"

namespace npuref {

struct AclnnCall {
  // With or without "aclnn" before it.
  std::string name;
  // In the call's order, without those that are only written.
  std::vector<std::optional<RowTensor>> inputs;
  std::vector<std::optional<RowTensor>> outputs;
  RowAttributes attributes;
  // ATK's files list inputs that their scripts then drop.
  bool is_from_atk = false;
};

// Such a call writes to its first tensor.
bool IsInPlace(std::string_view name);

absl::Status CheckKnownCall(std::string_view name);

absl::StatusOr<VendorRow> RowOfCall(AclnnCall call);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_ACLNN_CALLS_H_
