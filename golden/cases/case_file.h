// Reads a case file of any kind into single cases. See docs/golden.md.

#ifndef NPUREF_GOLDEN_CASES_CASE_FILE_H_
#define NPUREF_GOLDEN_CASES_CASE_FILE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// One of the files from which TTK replays a case.
struct ReplayFile {
  // Such as "input_0" or "golden_1".
  std::string stem;
  // The case's tensor, or empty for one that is left out.
  std::string tensor;
  // Where the row holds 4-bit elements in a wider type, that type.
  std::string word_type;
  // For a scalar, its bytes, and then `word_type` is its type.
  std::optional<std::string> scalar;
};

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

  // For a row of the vendor's: where it stands, as "line 7", and why it is
  // skipped, if it is.
  std::string place;
  std::string skip_reason;
  std::vector<ReplayFile> replay;
};

struct CaseFile {
  static constexpr int64_t kMaxCases = 100'000;

  static absl::StatusOr<CaseFile> Load(const std::string& path,
                                       Warnings& warnings);

  // Each case of a suite has a folder of its name.
  bool is_suite = false;
  std::vector<CaseText> cases;
  std::string checksum;
  // In the vendor's files, a case that cannot be computed is skipped, and no
  // error.
  bool skips_bad_cases = false;
};

// Adds the cases that a case's "sweep" makes of it. Errors go to the field's
// document.
void ExpandSweep(const JsonField& field, const Json& defaults,
                 const std::string& name, std::vector<CaseText>& cases);

// The same for one element of an msopst file.
void ExpandMsopst(const JsonField& field, std::vector<CaseText>& cases,
                  Warnings& warnings);

// A case for each row of a TTK table, and for each element of an ATK file.
absl::StatusOr<std::vector<CaseText>> ReadTtkTable(std::string_view text);
absl::StatusOr<std::vector<CaseText>> ReadAtkCases(const JsonField& list);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_CASE_FILE_H_
