// The path of one case to its golden: read, bind, fill and run, write.

#ifndef NPUREF_GOLDEN_CASE_RUN_H_
#define NPUREF_GOLDEN_CASE_RUN_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/golden.h"

namespace npuref {

struct CaseRun {
  // Leaves a golden that is up to date as it is, if the case is one of a suite.
  absl::StatusOr<GoldenReport> Write(const CaseText& text,
                                     const std::string& folder) const;

  const std::string& path;
  const CaseFile& file;
  const GoldenOptions& options;
  ThreadPool* pool;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_RUN_H_
