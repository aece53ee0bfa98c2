#include "npuref/golden/dumps/dump_run.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/golden/dumps/dump_name.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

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

}  // namespace

absl::StatusOr<std::vector<DumpedTensor>> ListRun(const std::string& folder) {
  std::vector<DumpedTensor> tensors;
  if (!IsFolder(folder)) {
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(folder));
    for (const ArrayInfo& info : file.arrays())
      tensors.push_back(
          {.tensor = info.name, .file = file, .name_in_file = info.name});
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
      tensors.push_back(
          {.op = run == 1 ? name.op : absl::StrCat(name.op, "#", run),
           .tensor = tensor,
           .file = file,
           .name_in_file = info.name});
    }
  }
  if (tensors.empty())
    return Invalid(folder,
                   ": it has no manifest.json, suite.json, dump or .npy file");
  return tensors;
}

std::string DumpedTensor::Label() const {
  return absl::StrCat(op, op.empty() || tensor.empty() ? "" : ":", tensor);
}

absl::StatusOr<SharedTensor> DumpedTensor::Read() const {
  if (LayoutOf(file, name_in_file).ok()) return ReadTensor(file, name_in_file);
  NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(name_in_file));
  NPUREF_ASSIGN_OR_RETURN(TensorRef stored, TensorRef::Of(array.view));
  return SharedTensor{.ref = std::move(stored), .owner = array.owner};
}

}  // namespace npuref
