// Strategy checkpoints in files. Every error names the file.

#ifndef NPUREF_SERIALIZATION_STRATEGY_STRATEGY_FILE_H_
#define NPUREF_SERIALIZATION_STRATEGY_STRATEGY_FILE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// Whether ReadStrategy, rather than TensorFile, is the one to try.
bool IsStrategyFile(const std::string& path);

// Takes JSON, protobuf, or a rank's .npr.
absl::StatusOr<StrategyCheckpoint> ReadStrategy(const std::string& path);

// Merges the stages of these files, and of those in these folders.
absl::StatusOr<StrategyCheckpoint> ReadStages(
    const std::vector<std::string>& paths);

// One file as it is, and anything else as ReadStages does.
absl::StatusOr<StrategyCheckpoint> ReadStrategies(
    const std::vector<std::string>& paths);

// The strategy that a rank's .npr was packed by.
absl::StatusOr<StrategyCheckpoint> StrategyOf(const TensorFile& file);

// As JSON for .json, and as protobuf for .ckpt.
absl::Status WriteStrategy(const std::string& path,
                           const StrategyCheckpoint& strategy,
                           Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_STRATEGY_STRATEGY_FILE_H_
