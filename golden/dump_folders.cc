#include "npuref/golden/dump_folders.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/dumps/dump_name.h"
#include "npuref/layout/layout.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/blindness.h"

namespace npuref {
namespace {

struct Dumped {
  // Such as "MatMul.fc1", with "#2" for its second run.
  std::string op;
  std::string tensor;
  TensorFile file;
  std::string name_in_file;
};

// Orders "layer2" before "layer10".
std::string NaturalKey(const std::string& text) {
  std::string key;
  for (size_t i = 0; i < text.size();) {
    const size_t digits =
        std::min(text.find_first_not_of("0123456789", i), text.size()) - i;
    key += std::string(digits == 0 || digits > 20 ? 0 : 20 - digits, '0') +
           text.substr(i, std::max<size_t>(digits, 1));
    i += std::max<size_t>(digits, 1);
  }
  return key;
}

absl::StatusOr<std::vector<Dumped>> ListRun(const std::string& folder) {
  std::vector<Dumped> tensors;
  if (!IsFolder(folder)) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(folder));
    for (const ArrayInfo& info : file.arrays())
      tensors.push_back({"", info.name, file, info.name});
    return tensors;
  }
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                          ListFolder(folder));
  std::map<std::pair<uint64_t, std::string>, std::pair<DumpName, std::string>>
      in_order;
  for (const std::string& path : paths) {
    if (IsFolder(path)) continue;
    const DumpName name = DumpName::Of(path);
    NPUREF_RETURN_IF_ERROR(name.CheckKnown(path));
    if (name.time > 0 || path.ends_with(".npy"))
      in_order[{name.time, NaturalKey(path)}] = {name, path};
  }
  std::map<std::string, int> runs;
  for (const auto& [order, entry] : in_order) {
    const auto& [name, path] = entry;
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path));
    for (const ArrayInfo& info : file.arrays()) {
      const std::string tensor =
          file.kind() == "dump" ? info.name : name.tensor;
      const int run = ++runs[name.op + ":" + tensor];
      tensors.push_back({run == 1 ? name.op : absl::StrCat(name.op, "#", run),
                         tensor, file, info.name});
    }
  }
  if (tensors.empty())
    return Invalid(folder,
                   ": it has no manifest.json, suite.json, dump or .npy file");
  return tensors;
}

// As its file describes it or, lacking the logical shape, as it is stored.
absl::StatusOr<SharedTensor> TensorOf(const Dumped& dumped) {
  if (LayoutOf(dumped.file, dumped.name_in_file).ok())
    return ReadTensor(dumped.file, dumped.name_in_file);
  NPUREF_ASSIGN_OR_RETURN(const Array array,
                          dumped.file.Read(dumped.name_in_file));
  NPUREF_ASSIGN_OR_RETURN(TensorRef stored, TensorRef::Of(array.view));
  return SharedTensor{std::move(stored), array.owner};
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
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      CompareOneOfMany(stored.ref(), actual.bytes, options, pool));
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
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Dumped> wanted, ListRun(golden));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Dumped> found, ListRun(actual));
  std::map<std::pair<std::string, std::string>, const Dumped*> by_name;
  for (const Dumped& dumped : found)
    by_name[{dumped.op, dumped.tensor}] = &dumped;
  std::vector<Comparison> results;
  for (const Dumped& dumped : wanted) {
    const std::string label = absl::StrCat(
        dumped.op, dumped.op.empty() || dumped.tensor.empty() ? "" : ":",
        dumped.tensor);
    const auto other = by_name.find({dumped.op, dumped.tensor});
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor want, TensorOf(dumped));
    if (other == by_name.end())
      return absl::NotFoundError(absl::StrCat(
          actual, ": it has no ", label, ", which should be ",
          want.ref.bytes.size(), " bytes of ", want.ref.layout.ToString()));
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor got, TensorOf(*other->second));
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
