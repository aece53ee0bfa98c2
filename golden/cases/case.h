// One case, as its file states it, and the values of its inputs. docs/golden.md
// describes the keys.

#ifndef NPUREF_GOLDEN_CASES_CASE_H_
#define NPUREF_GOLDEN_CASES_CASE_H_

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cstddef>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/cases/tensor_name.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/formula_tensor.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

struct CaseTensor {
  // The layout of an output that comes out with this type and shape. Fails if
  // the case states another shape.
  absl::StatusOr<Layout> OutputLayout(DataType computed_type,
                                      const Shape& computed_shape) const;

  // Makes it the input of all ranks, in format ND, with the ranks as its first
  // axis. `rank_storage` then has the format that it stated.
  void StackRanks(int64_t ranks);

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
  // Its range has equal ends, which may be an infinity or NaN.
  bool IsConstant() const {
    return kind == ValueKind::kUniform && range &&
           (range->low == range->high ||
            (std::isnan(range->low) && std::isnan(range->high)));
  }
  // Values that occur among the random ones, at seeded places.
  std::vector<double> included;
  // For exact sums, packed scales and lists of groups. It takes the place of
  // the kind and the range.
  ValueFormula formula;
  std::optional<Storage> rank_storage;
  // The nulls right before it in the list, each of which leaves an input out.
  int64_t nulls_before = 0;
};

struct Case {
  // `path` is its file, for messages and for the files that it names.
  static absl::StatusOr<Case> Read(const JsonField& root,
                                   const std::string& path);

  // An input as the device stores it.
  absl::StatusOr<SharedTensor> Input(const CaseTensor& input,
                                     ThreadPool* pool) const;

  // Maps the values of an input that has a file, without laying them out.
  absl::StatusOr<Array> FileOf(const CaseTensor& input) const;
  // Of that file's type, shape and values.
  absl::StatusOr<std::string> FileChecksumOf(const CaseTensor& input) const;
  // The layout that Input gives. It reads no values.
  absl::StatusOr<Layout> LayoutOf(const CaseTensor& input) const;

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

// A number, true or false, or a text such as "nan" or "-inf".
double RealOf(const JsonField& field);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CASES_CASE_H_
