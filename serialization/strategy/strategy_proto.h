// Strategy checkpoints as MindSpore's ParallelStrategyMap.

#ifndef NPUREF_SERIALIZATION_STRATEGY_STRATEGY_PROTO_H_
#define NPUREF_SERIALIZATION_STRATEGY_STRATEGY_PROTO_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/tensor_view.h"
#include "npuref/param/strategy_checkpoint.h"

namespace npuref {

absl::StatusOr<StrategyCheckpoint> ReadStrategyProto(Bytes file);

// Warns of what the schema has no place for. Fails on a number that its field
// cannot hold.
absl::StatusOr<std::string> StrategyProto(const StrategyCheckpoint& strategy,
                                          Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_STRATEGY_STRATEGY_PROTO_H_
