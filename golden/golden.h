// Writes golden data. See docs/golden.md.

#ifndef NPUREF_GOLDEN_GOLDEN_H_
#define NPUREF_GOLDEN_GOLDEN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/share.h"
#include "npuref/base/thread_pool.h"

namespace npuref {

struct GoldenOptions {
  // Of one case, writes these ranks' folders alone. Of a suite, a part of the
  // cases, or the one rank of each.
  std::optional<Share> share;

  // For operators with names of their own: "MEANING" or "OP=MEANING", where a
  // meaning is as "MatMul+LeakyReLU(alpha=0.01)" or a graph's file.
  std::vector<std::string> as;
  // Or write only the inputs, also as plain .npy, and later take the outputs
  // from a folder of such files.
  bool inputs_only = false;
  std::string expected;

  // "nan" or a byte, for the cases that do not say.
  std::string poison;
  // "samples" for the file names of the Ascend C samples, "header" to add a
  // C header, or "ttk" to add the files that TTK replays.
  std::string tree;
  // Also writes the cases of a suite that are up to date.
  bool force = false;
  Progress progress;
  // Draws the random inputs of every case so that no sum rounds, as the case's
  // key "exact_sums" does.
  bool exact_sums = false;
  // The folder that the case's files are relative to. By default its own.
  std::string base;
};

struct ListedCase {
  std::string name;
  // Empty if it can be computed.
  std::string skip_reason;
};

struct GoldenReport {
  // The tensors written, by their paths within the folder.
  std::vector<std::string> files;
  // Of a suite.
  std::vector<std::string> cases;
  int64_t up_to_date = 0;
  Warnings warnings;
  // The rows of a TTK or an ATK file that cannot be computed.
  std::vector<ListedCase> skipped;
};

// Writes the golden data of a case file into a folder, or for a suite into a
// subfolder for each case. All of it appears, or none. An earlier
// golden there is replaced; other files stay.
absl::StatusOr<GoldenReport> WriteGolden(const std::string& case_path,
                                         const std::string& folder,
                                         const GoldenOptions& options = {},
                                         ThreadPool* pool = nullptr);

// The cases of a file in its order, and why any cannot be computed. It makes no
// data.
absl::StatusOr<std::vector<ListedCase>> ListCases(
    const std::string& case_path, const GoldenOptions& options = {},
    ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_H_
