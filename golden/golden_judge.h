#ifndef NPUREF_GOLDEN_GOLDEN_JUDGE_H_
#define NPUREF_GOLDEN_GOLDEN_JUDGE_H_

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/golden/case.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/reference.h"
#include "npuref/verdict/rule.h"

namespace npuref {

// Compares a device's tensors with those of one golden folder, by what its
// manifest knows of how they were made.
class GoldenJudge {
 public:
  static absl::StatusOr<GoldenJudge> Open(const std::string& folder,
                                          const CompareOptions& options,
                                          ThreadPool* pool);

  const Manifest& manifest() const { return manifest_; }

  // `file` is one of the manifest's results.
  absl::StatusOr<Comparison> Compare(const GoldenFile& file, Bytes actual);

 private:
  // What the ranks' results of one output share.
  struct Output {
    std::vector<SharedTensor> inputs;
    std::optional<Reference> reference;
    // Whether the inputs were checked, or made again.
    bool trusted = false;
    bool unit_open = false;
    bool warned = false;
    std::optional<RankContext> ranks;
    std::vector<SharedTensor> rank_goldens;
  };

  GoldenJudge(Manifest manifest, CompareOptions options, ThreadPool* pool)
      : manifest_(std::move(manifest)),
        options_(std::move(options)),
        pool_(pool) {}

  // Without `trusted` it only maps what the folder has, which costs nothing.
  absl::Status FindComputation(const GoldenFile& file, bool trusted,
                               Output& output) const;
  void FindRanks(const GoldenFile& file, Output& output) const;
  absl::StatusOr<Rule> RuleOf(const Output& output) const;

  Manifest manifest_;
  CompareOptions options_;
  ThreadPool* pool_;
  std::optional<Case> spec_;
  std::map<std::string, Output> outputs_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_JUDGE_H_
