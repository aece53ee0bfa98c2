// The JUnit and HTML files of a run of verdicts.

#ifndef NPUREF_DIAGNOSIS_REPORT_FILES_H_
#define NPUREF_DIAGNOSIS_REPORT_FILES_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// An empty path asks for no file.
struct ReportFiles {
  // Neither file appears unless both can.
  absl::Status Write(std::span<const Comparison> results) const;

  // After an error, an earlier run's pass must not stand for this run. A file
  // that is no report of ours is left alone.
  void RemoveEarlier() const;

  std::string junit;
  std::string html;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_REPORT_FILES_H_
