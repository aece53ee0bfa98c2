// A case file, and what its operators share. docs/golden.md describes the keys.

#ifndef NPUREF_GOLDEN_CASE_H_
#define NPUREF_GOLDEN_CASE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cstddef>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/formula_tensor.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/die_plan.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct CaseTensor {
  // The layout of an output that comes out with this type and shape. Fails if
  // the case states another shape.
  absl::StatusOr<Layout> OutputLayout(DataType computed_type,
                                      const Shape& computed_shape) const;

  JsonField field;
  std::string name;
  std::optional<DataType> type;
  std::optional<Shape> shape;
  Storage storage;
  // An input has a file, "values" in its field, or else seeded values. The
  // first two are logical, unless `stored`.
  bool IsRandom() const { return file.empty() && !field["values"]; }
  std::string file;
  bool stored = false;
  ValueKind kind = ValueKind::kUniform;
  std::optional<Range> range;
  // For exact sums. It takes the place of the kind and the range.
  ValueFormula formula;
};

struct Case {
  // `path` is its file, for messages and for the files that it names.
  static absl::StatusOr<Case> Read(const JsonField& root,
                                   const std::string& path);

  // Fails on a key that is neither common to all operators nor among `keys`,
  // and on the wrong number of tensors.
  absl::Status Expect(std::vector<std::string_view> keys, size_t least_inputs,
                      size_t most_inputs, size_t output_count = 1) const;

  // An input as the device stores it.
  absl::StatusOr<SharedTensor> Input(const CaseTensor& input,
                                     ThreadPool* pool) const;

  // Maps the values of an input that has a file, without laying them out.
  absl::StatusOr<Array> FileOf(const CaseTensor& input) const;
  absl::StatusOr<Shape> ShapeOf(const CaseTensor& input) const;

  // An input of its whole shape, of which only `part` exists and may be read.
  absl::StatusOr<SharedTensor> InputPart(const CaseTensor& input,
                                         const Slice& part,
                                         ThreadPool* pool) const;

  std::string path;
  JsonField root;
  std::string op;
  uint64_t seed = 0;
  // Whether the random inputs are drawn so that no sum of them rounds.
  bool exact_sums = false;
  std::vector<CaseTensor> inputs;
  std::vector<CaseTensor> outputs;
};

// The keys that a case of any operator may have.
std::vector<std::string_view> CommonCaseKeys();

// What an operator gets in order to write its golden.
struct GoldenJob {
  // Makes each input and, unless only some ranks are asked for, adds it to the
  // golden.
  absl::StatusOr<std::vector<SharedTensor>> Inputs() const;

  // The ranks to write, out of `devices`.
  absl::StatusOr<std::vector<int64_t>> Ranks(int64_t devices) const;

  // Adds a slice of `whole`, stored as `storage`. Its offset in the manifest
  // counts from `base`, if `whole` is itself a slice.
  absl::Status AddSlice(const GoldenName& name, const TensorRef& whole,
                        const Slice& slice, const Storage& storage,
                        const Shape& base = {}) const;

  const Case& spec;
  GoldenWriter& writer;
  std::optional<Share> share;
  ThreadPool* pool;
  Warnings& warnings;
};

std::string RankFolder(int64_t rank);

// The input of a collective for all ranks, which are its first axis.
CaseTensor StackedInput(const Case& spec);

// Of a Graph, or of a case of one of its operators, whose inputs are its first
// nodes.
absl::StatusOr<Graph> GraphOfCase(const Case& spec);

// Plans that graph over the case's dies. Its first nodes get the types and
// shapes of `inputs`.
absl::StatusOr<DiePlan> PlanGraphCase(const Case& spec,
                                      const std::vector<SharedTensor>& inputs,
                                      Graph& graph);

// Where the user's result for an output lies in a folder.
std::string ExpectedFile(const std::string& folder, const std::string& output);

// For an operator that the user computes. `expected` is the folder of its
// outputs, or empty to write only the inputs.
absl::Status WriteExternalGolden(const GoldenJob& job,
                                 const std::string& expected);

absl::Status WriteCollectiveGolden(const GoldenJob& job);
absl::Status WriteGraphGolden(const GoldenJob& job);
absl::Status WriteMatMulGolden(const GoldenJob& job);
absl::Status WriteRedistributeGolden(const GoldenJob& job);
absl::Status WriteTransDataGolden(const GoldenJob& job);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASE_H_
