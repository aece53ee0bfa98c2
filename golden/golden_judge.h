// Compares a device's tensors with those of one golden folder, by what its
// manifest knows of how they were made.

#ifndef NPUREF_GOLDEN_GOLDEN_JUDGE_H_
#define NPUREF_GOLDEN_GOLDEN_JUDGE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/manifest.h"
#include "npuref/ops/derivation.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/rule.h"

namespace npuref {

class GoldenJudge {
 public:
  static absl::StatusOr<GoldenJudge> Open(const std::string& folder,
                                          const CompareOptions& options,
                                          ThreadPool* pool);

  const Manifest& manifest() const { return manifest_; }

  // `file` is one of the manifest's results. The comparison may be blind.
  absl::StatusOr<Comparison> Compare(const GoldenFile& file, Bytes actual);

 private:
  // How much work the inputs are worth.
  enum class Inputs : uint8_t {
    kNone,
    // Maps what the folder has, which costs nothing.
    kMapped,
    // Checks them against their checksums, and makes missing ones again.
    kVerified
  };

  // A comparison, and the rank for which it was made.
  struct RankResult {
    // Such as "rank 3".
    std::string rank;
    Comparison comparison;
  };

  // What the ranks' results of one output share.
  struct Output {
    // A warning is given once.
    std::set<std::string> warnings;
    std::optional<RankContext> ranks;
    std::vector<SharedTensor> rank_goldens;
    // By the slice, and the checksums of the golden and of the device's tensor.
    // After an AllReduce, most ranks repeat one of these.
    std::map<std::string, RankResult> results;
    // How many different results have failed so far.
    int64_t failures = 0;
  };

  GoldenJudge(Manifest manifest, CompareOptions options, ThreadPool* pool)
      : manifest_(std::move(manifest)),
        options_(std::move(options)),
        pool_(pool) {}

  absl::Status ReadCase();
  // Makes an input that the folder lacks. Fails if its file has changed since.
  absl::StatusOr<SharedTensor> MakeInputAgain(const CaseTensor& input);
  absl::Status LoadInputs(Inputs wanted);
  absl::StatusOr<std::optional<Derivation>> Derive(const GoldenFile& file,
                                                   const TensorRef& golden,
                                                   Inputs wanted);
  void FindRanks(const GoldenFile& file, Output& output) const;
  // The option's, the output's or the case's, if there is one.
  absl::StatusOr<std::optional<Rule>> StatedRule(const GoldenFile& file) const;
  bool HasExactSums() const;
  // For a failure by the default rule "exact", where rounding may be the cause.
  std::optional<std::string> WarnOfExactFallback(const GoldenFile& file) const;
  absl::StatusOr<Comparison> JudgeFile(const GoldenFile& file, Bytes actual,
                                       bool equal, Output& output);

  Manifest manifest_;
  CompareOptions options_;
  ThreadPool* pool_;
  // Whether the user computed the goldens.
  bool external_ = false;
  // For such goldens, the case as one of our operators would have it.
  std::optional<Case> spec_;
  // Whether an input's file was read, of which the manifest has no checksum.
  bool has_unchecked_input_ = false;
  Inputs loaded_ = Inputs::kNone;
  std::vector<SharedTensor> inputs_;
  // Once the inputs are there.
  std::optional<BoundCase> bound_;
  BoundCase::Deriver deriver_;
  bool leaves_unit_open_ = false;
  std::map<std::pair<std::string, Role>, Output> outputs_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_JUDGE_H_
