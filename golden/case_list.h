// Finds which cases of a file can be computed, without making their data.

#ifndef NPUREF_GOLDEN_CASE_LIST_H_
#define NPUREF_GOLDEN_CASE_LIST_H_

#include <cstdint>
#include <string>

#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/golden.h"

namespace npuref {

// A case with more bytes of tensors would take its suite down with it.
inline constexpr int64_t kMaxVendorCaseBytes = int64_t{4} << 30;

// Gives each case that cannot be computed its `skip_reason`, with its place.
void MarkSkippedCases(const std::string& path, const GoldenOptions& options,
                      CaseFile& file, ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_LIST_H_
