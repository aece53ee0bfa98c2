// Reads a case file of any kind into single cases. See docs/golden.md.

#ifndef NPUREF_GOLDEN_CASES_CASE_FILE_H_
#define NPUREF_GOLDEN_CASES_CASE_FILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

struct CaseText {
  // Empty for a file's only case.
  std::string name;
  // One case of our own form, with no sweep.
  std::string json;
  // For msopst: by tensor, where it expects an input or a golden, and what it
  // calls a device's output.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> goldens;
  std::map<std::string, std::string> results;
};

struct CaseFile {
  static constexpr int64_t kMaxCases = 100'000;

  static absl::StatusOr<CaseFile> Load(const std::string& path,
                                       Warnings& warnings);

  // Each case of a suite has a folder of its name.
  bool is_suite = false;
  std::vector<CaseText> cases;
  std::string checksum;
};

// Adds the cases that a case's "sweep" makes of it. Errors go to the field's
// document.
void ExpandSweep(const JsonField& field, const Json& defaults,
                 const std::string& name, std::vector<CaseText>& cases);

// The same for one element of an msopst file.
void ExpandMsopst(const JsonField& field, std::vector<CaseText>& cases,
                  Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_CASE_FILE_H_
