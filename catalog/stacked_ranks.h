// What operators share whose tensors are those of all ranks, stacked along a
// first axis.

#ifndef NPUREF_CATALOG_STACKED_RANKS_H_
#define NPUREF_CATALOG_STACKED_RANKS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"

namespace npuref {

// The option "devices", or else the first input's first axis. Fails unless that
// counts the ranks in every input.
absl::StatusOr<int64_t> StackedRanks(const Call& call);

// Gives a rank's own part of each input to the sink.
absl::Status GiveMembers(RankSink sink, Inputs inputs, int64_t rank);

// What Problem::RunRanks gives, as one stacked tensor for each output.
absl::StatusOr<std::vector<Tensor>> RunAllRanks(const Problem& problem,
                                                Inputs inputs,
                                                ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_CATALOG_STACKED_RANKS_H_
