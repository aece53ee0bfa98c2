// Whole models, as each rank's device stores them. Every job goes tensor by
// tensor, and writes all of its files or none. See docs/models.md.

#ifndef NPUREF_MODEL_PACK_H_
#define NPUREF_MODEL_PACK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/share.h"
#include "npuref/base/thread_pool.h"

namespace npuref {

// What all the jobs take. A strategy is one checkpoint, or the files or the
// folder of the stages to merge.
struct ModelOptions {
  // The strategy that the input's ranks were saved by, unless they know it.
  std::vector<std::string> source_strategy;
  // Whether a .ckpt gets its optional checksum.
  bool crc = false;
  Progress progress;
};

struct PackOptions : ModelOptions {
  std::vector<std::string> strategy;
  // By default as many as the strategy needs.
  std::optional<int64_t> devices;

  // A graph, for its parameters' metadata and formats, and files that extend
  // the table which chooses them.
  std::string graph;
  std::vector<std::string> tables;
  // "PATTERN=FORMAT" or "PATTERN=FORMAT:GROUPS", with shell wildcards. The last
  // that matches wins, also over the graph.
  std::vector<std::string> formats;
  // "PATTERN=TYPE", or "TYPE" for all floats.
  std::vector<std::string> casts;
  CastOptions cast;

  // "npr", or for plain formats "ckpt" or "safetensors". If it is empty, a pack
  // by recipe that is resharded keeps its kind, and any other is "npr".
  std::string kind = "npr";
  // Writes the files of these ranks alone, beside those of others.
  std::optional<Share> share;

  // Any of these three packs by a recipe, in place of a strategy. See
  // docs/recipes.md. What they leave open is kept from an input that was packed
  // so. The first is the number of ranks that share each layer.
  std::optional<int64_t> tp;
  // A preset or a file. By default the preset for config.json's model_type.
  std::string recipe;
  // Each is "KEY=JSON".
  std::vector<std::string> variables;

  // In place of cast.rounding, each type is rounded to its nearest value: ties
  // go to even, but to hifloat8 away from zero. The command line does so unless
  // it is given a mode.
  bool rounds_to_nearest = false;
};

struct ModelReport {
  int64_t tensors = 0;
  int64_t ranks = 0;
  // Of the tensors written or checked.
  int64_t bytes = 0;
  Warnings warnings;
  // The source's elements that a cast has made infinite or NaN, and those that
  // it has made 0.
  int64_t overflowed = 0;
  int64_t flushed = 0;
};

// Writes folder/rank_R/model.npr for each rank, and folder/strategy.json or,
// by a recipe, folder/packing.json.
// `inputs` is a model's file, or the folders or files of all its ranks: then
// this reshards it, and keeps its formats and types.
absl::StatusOr<ModelReport> PackModel(const std::vector<std::string>& inputs,
                                      const std::string& folder,
                                      const PackOptions& options = {},
                                      ThreadPool* pool = nullptr);

// Puts the ranks together into one file, in the formats and types from before
// packing. Fails on missing ranks, and on replicas that disagree.
absl::StatusOr<ModelReport> UnpackModel(const std::vector<std::string>& inputs,
                                        const std::string& path,
                                        const ModelOptions& options = {},
                                        ThreadPool* pool = nullptr);

// Reads all that UnpackModel would, and so checks every checksum and replica.
// Files, rather than folders, are each checked alone. Warns of files without
// checksums.
absl::StatusOr<ModelReport> VerifyModel(const std::vector<std::string>& inputs,
                                        const ModelOptions& options = {},
                                        ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_MODEL_PACK_H_
