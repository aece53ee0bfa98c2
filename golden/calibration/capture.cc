#include "npuref/golden/calibration/capture.h"

#include <filesystem>
#include <map>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/device_files.h"
#include "npuref/golden/manifest.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {
namespace {

using Tensors = std::map<std::string, SharedTensor>;

// Each is copied as float32.
constexpr int64_t kMaxCaptureValues = 1 << 26;

absl::Status CopyFloats(const TensorRef& tensor, const Shape& shape,
                        std::vector<float>& out) {
  if (tensor.layout.shape() != shape || !IsFloatFactor(tensor.layout.type())) {
    return Invalid(tensor.layout.ToString(),
                   " does not fit: a capture is of floats a [M, K], b [K, N], "
                   "bias [N] and d [M, N]");
  }
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain,
                          ToPlain(tensor, DataType::kFloat32));
  const auto* values = reinterpret_cast<const float*>(plain.bytes().data());
  out.assign(values, values + ElementCount(shape));
  return absl::OkStatus();
}

absl::StatusOr<Capture> Assemble(const Tensors& tensors,
                                 const std::string& result) {
  for (const std::string& name : {std::string("a"), std::string("b"), result}) {
    if (!tensors.contains(name) ||
        tensors.at(name).ref.layout.shape().size() != 2)
      return Invalid("it has no matrix ", name);
  }
  const TensorRef& a = tensors.at("a").ref;
  const TensorRef& b = tensors.at("b").ref;
  const TensorRef& d = tensors.at(result).ref;
  if (d.layout.type() != DataType::kFloat32)
    return Invalid(result, " must be float32, not ", Name(d.layout.type()));
  Capture capture = {a.layout.type(), b.layout.type(), a.layout.shape()[0],
                     a.layout.shape()[1], b.layout.shape()[1]};
  if (ElementCount(a.layout.shape()) == 0 || capture.columns == 0)
    return Invalid("it is empty");
  NPUREF_RETURN_IF_ERROR(
      Within("a", CopyFloats(a, {capture.rows, capture.depth}, capture.a)));
  NPUREF_RETURN_IF_ERROR(
      Within("b", CopyFloats(b, {capture.depth, capture.columns}, capture.b)));
  NPUREF_RETURN_IF_ERROR(Within(
      result, CopyFloats(d, {capture.rows, capture.columns}, capture.d)));
  capture.bias.resize(capture.columns);
  if (tensors.contains("bias"))
    NPUREF_RETURN_IF_ERROR(Within(
        "bias",
        CopyFloats(tensors.at("bias").ref, {capture.columns}, capture.bias)));
  return capture;
}

absl::StatusOr<std::vector<Capture>> ReadProbes(const std::string& folder) {
  NPUREF_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Read(folder));
  if (manifest.root["op"].Text() != "probe")
    return Invalid(folder, ": `npuref probe` did not write this folder");
  std::map<std::string, Tensors> probes;
  for (const GoldenFile& file : manifest.files) {
    NPUREF_ASSIGN_OR_RETURN(const std::optional<std::string> path,
                            FindDeviceFile(file.name, folder));
    if (!path) {
      return absl::NotFoundError(
          absl::StrCat(folder, ": it has no ", file.name.File(),
                       ", which should be ", file.layout.ToString()));
    }
    NPUREF_ASSIGN_OR_RETURN(
        SharedTensor tensor,
        file.name.role == Role::kInput
            ? manifest.Load(file)
            : ReadTensor(*path, {file.layout.type(), file.layout.shape()},
                         file.layout.storage()));
    probes[file.name.folder].emplace(file.name.name, std::move(tensor));
  }
  std::vector<Capture> captures;
  for (const auto& [name, tensors] : probes) {
    NPUREF_ASSIGN_OR_RETURN(
        Capture capture,
        Within(absl::StrCat(folder, "/", name), Assemble(tensors, "y")));
    capture.first_held_out = name.starts_with("check") ? 0 : capture.rows;
    captures.push_back(std::move(capture));
  }
  return captures;
}

}  // namespace

absl::StatusOr<std::vector<Capture>> Capture::Read(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return ReadProbes(path);
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path));
  Tensors tensors;
  for (const ArrayInfo& info : file.arrays()) {
    if (!IsOneOf(info.name, "a b bias d")) continue;
    if (ElementCount(info.shape) > kMaxCaptureValues) {
      return Invalid(path, ": ", info.name, " is ", ToString(info.shape),
                     ", and a capture's tensor may have ", kMaxCaptureValues,
                     " values");
    }
    NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
    NPUREF_ASSIGN_OR_RETURN(const TensorRef ref, TensorRef::Of(array.view));
    tensors.emplace(info.name, SharedTensor{ref, array.owner});
  }
  NPUREF_ASSIGN_OR_RETURN(Capture capture,
                          Within(path, Assemble(tensors, "d")));
  capture.first_held_out = capture.rows - capture.rows / 4;
  return std::vector<Capture>{std::move(capture)};
}

}  // namespace npuref
