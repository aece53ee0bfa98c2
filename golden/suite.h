// The index of a folder that holds the goldens of several cases.

#ifndef NPUREF_GOLDEN_SUITE_H_
#define NPUREF_GOLDEN_SUITE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace npuref {

// The index of a folder that has a golden for each case of a suite.
struct Suite {
  struct Entry {
    std::string name;
    // By output, what msopst calls the device's file.
    std::map<std::string, std::string> results;
  };

  static constexpr char kFile[] = "suite.json";

  static bool IsIn(const std::string& folder);
  static absl::StatusOr<Suite> Read(const std::string& folder);
  std::string Text() const;

  std::vector<Entry> cases;
};

// Checks the files of a golden, or of each in a suite, against their checksums.
// Returns how many tensors there are.
absl::StatusOr<int64_t> VerifyGoldens(const std::string& folder);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_SUITE_H_
