#include "npuref/golden/cases/tensor_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "npuref/base/status.h"

namespace npuref {

absl::Status CheckTensorName(const std::string& name) {
  const auto unsafe = [](char c) {
    return c == '/' || c == '\\' || absl::ascii_iscntrl(c);
  };
  if (name.empty() || name.size() > 200 || name[0] == '.' ||
      std::ranges::any_of(name, unsafe)) {
    return Invalid(Quoted(name),
                   " cannot name a file: use 1 to 200 bytes, with no slash and "
                   "no leading dot");
  }
  return absl::OkStatus();
}

}  // namespace npuref
