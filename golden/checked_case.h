// A case, with all that the options make of it. No byte is written before it
// exists.

#ifndef NPUREF_GOLDEN_CHECKED_CASE_H_
#define NPUREF_GOLDEN_CHECKED_CASE_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/golden_extras.h"
#include "npuref/golden/values/poison.h"

namespace npuref {

struct CheckedCase {
  // `path` is the case's file. An error names the field at fault, but not the
  // case.
  static absl::StatusOr<CheckedCase> Of(const std::string& path,
                                        const CaseText& text,
                                        const GoldenOptions& options,
                                        Warnings& warnings);

  bool HasRanks() const;

  Case spec;
  // Absent if the user computes the outputs.
  std::optional<BoundCase> bound;
  GoldenTree tree = GoldenTree::kOwn;
  std::optional<Poison> poison;
  // The folder of the user's outputs.
  std::string expected;
  // Of the inputs that come from files, by their names.
  std::map<std::string, std::string> file_checksums;
  // A checksum of all that the golden's bytes depend on.
  std::string stamp;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CHECKED_CASE_H_
