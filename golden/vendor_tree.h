// Copies a case's tensors to where the vendor's test tools look for them:
// msopst's test_data/, and the folder ttk/ that TTK replays.

#ifndef NPUREF_GOLDEN_VENDOR_TREE_H_
#define NPUREF_GOLDEN_VENDOR_TREE_H_

#include <span>

#include "absl/status/status.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/golden_extras.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/io/output_folder.h"

namespace npuref {

// `files` are those of the case's golden in the suite's folder. A copy that is
// right already is left as it is.
absl::Status AddVendorFiles(const CaseText& text, GoldenTree tree,
                            std::span<const GoldenFile> files,
                            OutputFolder& folder);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_VENDOR_TREE_H_
