// Writes the tensors of one case into a golden folder. Every rank's and every
// die's file goes through AddPart.

#ifndef NPUREF_GOLDEN_GOLDEN_JOB_H_
#define NPUREF_GOLDEN_GOLDEN_JOB_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

struct GoldenJob {
  // For a case that npuref computes.
  absl::Status Write(const BoundCase& bound) const;

  // Makes each input and, unless only some ranks are asked for, adds it to the
  // golden.
  absl::StatusOr<std::vector<SharedTensor>> AddInputs() const;

  // The ranks to write, out of `devices`.
  absl::StatusOr<std::vector<int64_t>> Ranks(int64_t devices) const;

  // Adds a slice of a tensor, stored as `storage`. `values` may be a window,
  // and `offset` is its place in the whole.
  absl::Status AddPart(const GoldenName& name, const TensorRef& values,
                       const Storage& storage, const Shape& offset) const;

  const Case& spec;
  GoldenWriter& writer;
  std::optional<Share> share;
  ThreadPool* pool;
  Warnings& warnings;
};

// "rank_3", and the inverse. That gives nothing for any other text.
std::string RankFolder(int64_t rank);
std::optional<int64_t> RankOfFolder(const std::string& folder);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_GOLDEN_JOB_H_
