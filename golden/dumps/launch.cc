#include "npuref/golden/dumps/launch.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/golden/dumps/dump_name.h"
#include "npuref/serialization/io/mapped_file.h"

namespace npuref {
namespace {

absl::StatusOr<TensorFile> OpenDump(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(TensorFile file, TensorFile::Open(path));
  if (file.kind() == "dump") return file;
  return Invalid(path, ": it is ", file.kind(), ", not an operator's dump");
}

bool HasSide(const TensorFile& file, std::string_view side) {
  return std::ranges::any_of(file.arrays(), [&](const ArrayInfo& info) {
    return info.name.starts_with(side);
  });
}

// aclnn names a launch by its kernel, such as MatMulCommon or _L0MatMulV3.
std::string OperatorOfKernel(std::string_view kernel) {
  kernel = absl::StripPrefix(kernel, "_L0");
  for (const std::string_view op :
       {"MatMul", "BatchMatMul", "Cast", "TransData"}) {
    if (kernel.starts_with(op)) return std::string(op);
  }
  return std::string(kernel);
}

// The nearest file of the same kernel: a later one with outputs, or an earlier
// one with inputs.
absl::StatusOr<TensorFile> FindOtherSide(const std::string& path,
                                         const DumpName& name,
                                         bool wants_outputs) {
  const std::filesystem::path folder =
      std::filesystem::path(path).parent_path();
  NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                          ListFolder(folder.empty() ? "." : folder));
  std::multimap<uint64_t, std::string> by_distance;
  for (const std::string& other_path : paths) {
    const DumpName other = DumpName::Of(other_path);
    if (other.node != name.node || other.time == 0 || !other.tensor.empty())
      continue;
    const uint64_t earlier = wants_outputs ? name.time : other.time;
    const uint64_t later = wants_outputs ? other.time : name.time;
    if (earlier <= later) by_distance.emplace(later - earlier, other_path);
  }
  const std::string_view side = wants_outputs ? "output" : "input";
  for (const auto& [distance, other_path] : by_distance) {
    NPUREF_ASSIGN_OR_RETURN(TensorFile other, OpenDump(other_path));
    if (HasSide(other, side)) return other;
  }
  return absl::NotFoundError(
      absl::StrCat(path, ": aclnn dumps a launch as two files, and no ",
                   wants_outputs ? "later" : "earlier",
                   " one beside it has the ", side, "s of ", name.node));
}

}  // namespace

absl::StatusOr<Launch> Launch::Open(const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file, OpenDump(path));
  const DumpName name = DumpName::Of(path);
  Launch launch = {.type = name.type, .inputs = file, .outputs = file};
  if (!name.type.starts_with("aclnn") && !name.type.starts_with("L2Dfx"))
    return launch;
  if (name.type.ends_with("_L2") || name.node.starts_with("_L2"))
    return Invalid(path,
                   ": it holds a whole aclnn call, which may be several "
                   "operators; check the _L0 files of its launches");
  launch.type = OperatorOfKernel(name.node);
  if (!HasSide(file, "output")) {
    NPUREF_ASSIGN_OR_RETURN(launch.outputs,
                            FindOtherSide(path, name, /*wants_outputs=*/true));
  } else if (!HasSide(file, "input")) {
    NPUREF_ASSIGN_OR_RETURN(launch.inputs,
                            FindOtherSide(path, name, /*wants_outputs=*/false));
  }
  return launch;
}

}  // namespace npuref
