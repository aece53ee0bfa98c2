// The path of one case to its golden: read, bind, fill and run, write.

#ifndef NPUREF_GOLDEN_CASE_RUN_H_
#define NPUREF_GOLDEN_CASE_RUN_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/golden.h"
#include "npuref/serialization/io/output_folder.h"

namespace npuref {

struct CaseRun {
  // Adds the golden to `folder`, unless it is one of a suite and up to date.
  absl::StatusOr<GoldenReport> Write(const CaseText& text) const;

  OutputFolder& folder;
  const std::string& path;
  const CaseFile& file;
  const GoldenOptions& options;
  ThreadPool* pool;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_RUN_H_
