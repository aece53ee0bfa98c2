#include "npuref/golden/dump_folders.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/dumps/dump_run.h"
#include "npuref/layout/layout.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/blindness.h"

namespace npuref {
namespace {

// A value that wraps or is rounded on its way to an integer type could equal a
// wrong one of the device's.
absl::Status CheckCastIsExact(const TensorRef& golden, const TensorRef& cast,
                              ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Tensor before,
                          ToPlain(golden, DataType::kFloat64, pool));
  NPUREF_ASSIGN_OR_RETURN(const Tensor after,
                          ToPlain(cast, DataType::kFloat64, pool));
  const Shape& shape = golden.layout.shape();
  const auto* wanted = reinterpret_cast<const double*>(before.bytes().data());
  const auto* kept = reinterpret_cast<const double*>(after.bytes().data());
  const int64_t count = ElementCount(shape);
  const int64_t index =
      std::mismatch(wanted, wanted + count, kept).first - wanted;
  if (index == count) return absl::OkStatus();
  return Invalid("it is ", Name(cast.layout.type()),
                 ", which cannot hold the golden's ", wanted[index], " at ",
                 ToString(Unravel(index, shape)));
}

// The comparison may be blind.
absl::StatusOr<Comparison> CompareConverted(const TensorRef& golden,
                                            const TensorRef& actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool) {
  const Layout& want = golden.layout;
  const Layout& got = actual.layout;
  if (want.shape() != got.shape()) {
    // A .npy may have been taken from a dump as it was stored.
    if (want.type() == got.type() &&
        want.storage_shape() == got.storage_shape())
      return CompareOneOfMany(
          want.storage().format == "ND" ? TensorRef{got, golden.bytes} : golden,
          actual.bytes, options, pool);
    return Invalid("it is ", got.ToString(), ", but the golden is ",
                   want.ToString());
  }
  if (want.type() == got.type() && want.storage() == got.storage())
    return CompareOneOfMany(golden, actual.bytes, options, pool);
  NPUREF_ASSIGN_OR_RETURN(const Tensor stored,
                          Tensor::Copy(golden, got, {}, pool));
  if (want.type() != got.type() &&
      (IsInteger(got.type()) || got.type() == DataType::kBool))
    NPUREF_RETURN_IF_ERROR(CheckCastIsExact(golden, stored.ref(), pool));
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      CompareOneOfMany(stored.ref(), actual.bytes, options, pool,
                       want.type() != got.type() ? &golden : nullptr));
  if (want.type() != got.type())
    result.warnings.insert(
        result.warnings.begin(),
        absl::StrCat("the golden is ", Name(want.type()), ", and was cast to ",
                     Name(got.type())));
  return result;
}

}  // namespace

absl::StatusOr<Comparison> CompareDescribed(const TensorRef& golden,
                                            const TensorRef& actual,
                                            const CompareOptions& options,
                                            ThreadPool* pool) {
  return UnlessBlind(CompareConverted(golden, actual, options, pool));
}

absl::StatusOr<std::vector<Comparison>> CompareDumpFolders(
    const std::string& golden, const std::string& actual,
    const CompareOptions& options, ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const std::vector<DumpedTensor> wanted,
                          ListRun(golden));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<DumpedTensor> found,
                          ListRun(actual));
  std::map<std::pair<std::string, std::string>, const DumpedTensor*> by_name;
  for (const DumpedTensor& dumped : found)
    by_name[{dumped.op, dumped.tensor}] = &dumped;
  std::vector<Comparison> results;
  for (const DumpedTensor& dumped : wanted) {
    const std::string label = dumped.Label();
    const auto other = by_name.find({dumped.op, dumped.tensor});
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor want, dumped.Read());
    if (other == by_name.end())
      return absl::NotFoundError(absl::StrCat(
          actual, ": it has no ", label, ", which should be ",
          want.ref.bytes.size(), " bytes of ", want.ref.layout.ToString()));
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor got, other->second->Read());
    NPUREF_ASSIGN_OR_RETURN(
        Comparison result,
        Within(other->second->file.path(),
               CompareConverted(want.ref, got.ref, options, pool)));
    result.file = label;
    result.op = dumped.op;
    results.push_back(std::move(result));
  }
  NPUREF_RETURN_IF_ERROR(RefuseBlindPass(results));
  return results;
}

}  // namespace npuref
