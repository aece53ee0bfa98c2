#include "npuref/golden/external_golden.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/catalog/bound_matmul.h"
#include "npuref/catalog/common_options.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/npy.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

using enum DataType;

// The type itself if numpy has it, or else one that holds all its values.
DataType NumpyType(DataType type) {
  if (IsInteger(type) && Bits(type) == 4) return kInt8;
  return IsFloat(type) && type != kFloat16 && Bits(type) < 32 ? kFloat32 : type;
}

absl::Status WritePlain(const GoldenJob& job, const std::string& name,
                        const TensorRef& tensor) {
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor plain,
      ToPlain(tensor, NumpyType(tensor.layout.type()), job.pool));
  OutputFile file;
  NPUREF_RETURN_IF_ERROR(job.writer.StartExtra("plain/" + name + ".npy", file));
  NPUREF_RETURN_IF_ERROR(file.Write(AsBytes(
      NpyHeader({name, plain.layout().type(), plain.layout().shape()}))));
  NPUREF_RETURN_IF_ERROR(file.Write(plain.bytes()));
  return file.Commit();
}

absl::StatusOr<SharedTensor> ReadExpected(const GoldenJob& job,
                                          const CaseTensor& output,
                                          const std::string& folder) {
  NPUREF_ASSIGN_OR_RETURN(
      const TensorFile file,
      TensorFile::Open(ExpectedFile(folder, output.name), {output.type}));
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor plain, ReadTensor(file, ""));
  const Layout& given = plain.ref.layout;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Within(file.path(),
             output.OutputLayout(output.type.value_or(given.type()),
                                 given.shape())));
  NPUREF_ASSIGN_OR_RETURN(
      Tensor stored,
      Within(file.path(),
             Tensor::Copy(plain.ref, layout,
                          ReadCastTo(layout.type(), job.spec.root), job.pool)));
  return SharedTensor::Of(std::move(stored));
}

// How a tensor is cut: by its own map, or as a MatMul's operand is.
Sharding ShardingOf(const CaseTensor& tensor, const Shape& shape,
                    const Shape& dev_matrix, const Sharding* planned,
                    bool is_bias) {
  if (tensor.field["tensor_map"])
    return {dev_matrix, tensor.field["tensor_map"].List()};
  if (planned != nullptr && !is_bias) return *planned;
  Sharding whole = {planned != nullptr ? planned->dev_matrix : dev_matrix,
                    Shape(shape.size(), -1)};
  if (planned != nullptr && !shape.empty() && shape.back() > 1)
    whole.tensor_map.back() = planned->tensor_map.back();
  return whole;
}

// For the case's inputs and then its outputs, by their place.
const Sharding& PlannedSharding(const MatMulPlan& plan, size_t place) {
  if (place == 0) return plan.a;
  return place == 1 ? plan.b : plan.out;
}

absl::Status WriteRankSlices(const GoldenJob& job,
                             const std::vector<SharedTensor>& tensors) {
  const Case& spec = job.spec;
  std::optional<MatMulPlan> plan;
  if (spec.root["strategy"] && spec.inputs.size() >= 2) {
    NPUREF_ASSIGN_OR_RETURN(plan, PlanOf(tensors[0].ref.layout.shape(),
                                         tensors[1].ref.layout.shape(),
                                         ReadMatMulOptions(spec.root)));
  }
  if (!plan && !spec.root["dev_matrix"]) return job.Ranks(0).status();
  const Shape dev_matrix =
      plan ? plan->a.dev_matrix : spec.root["dev_matrix"].List();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const bool is_input = i < spec.inputs.size();
    const CaseTensor& tensor =
        is_input ? spec.inputs[i] : spec.outputs[i - spec.inputs.size()];
    const Shape& shape = tensors[i].ref.layout.shape();
    const Sharding* planned = plan ? &PlannedSharding(*plan, i) : nullptr;
    const Sharding sharding =
        ShardingOf(tensor, shape, dev_matrix, planned, is_input && i >= 2);
    NPUREF_RETURN_IF_ERROR(tensor.field.Check(sharding.Check(shape)));
    NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> ranks,
                            job.Ranks(sharding.devices()));
    for (const int64_t rank : ranks) {
      const Slice slice = sharding.SliceOf(shape, rank);
      NPUREF_ASSIGN_OR_RETURN(const TensorRef part,
                              Window(tensors[i].ref, slice));
      NPUREF_RETURN_IF_ERROR(
          job.AddPart({.name = tensor.name,
                       .role = is_input ? Role::kInput : Role::kOutput,
                       .folder = RankFolder(rank)},
                      part, tensor.storage, slice.offset));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string ExpectedFile(const std::string& folder, const std::string& output) {
  const std::filesystem::path plain =
      std::filesystem::path(folder) / "plain" / (output + ".npy");
  return IsFile(plain) ? plain
                       : std::filesystem::path(folder) / (output + ".npy");
}

absl::Status WriteExternalGolden(const GoldenJob& job,
                                 const std::string& expected) {
  const Case& spec = job.spec;
  NPUREF_ASSIGN_OR_RETURN(std::vector<SharedTensor> tensors, job.AddInputs());
  for (size_t i = 0; i < tensors.size() && !job.share; ++i)
    NPUREF_RETURN_IF_ERROR(
        WritePlain(job, spec.inputs[i].name, tensors[i].ref));
  for (const CaseTensor& output : spec.outputs) {
    if (std::ranges::count(spec.inputs, output.name, &CaseTensor::name) > 0)
      return output.field["name"].Check(Invalid(
          "an input has this name too, and their plain files would clash"));
    if (expected.empty()) {
      NPUREF_ASSIGN_OR_RETURN(
          const Layout layout,
          output.OutputLayout(output.type.value_or(kFloat32),
                              output.shape.value_or(Shape())));
      job.writer.Announce({output.name, Role::kOutput}, layout);
      continue;
    }
    NPUREF_ASSIGN_OR_RETURN(SharedTensor result,
                            ReadExpected(job, output, expected));
    if (!job.share)
      NPUREF_RETURN_IF_ERROR(
          job.writer.Add({output.name, Role::kOutput}, result.ref));
    tensors.push_back(std::move(result));
  }
  NPUREF_RETURN_IF_ERROR(WriteRankSlices(job, tensors));
  return spec.root.status();
}

}  // namespace npuref
