#include "npuref/golden/golden_job.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/status.h"
#include "npuref/catalog/graph/die_plan_json.h"
#include "npuref/catalog/graph/graph_run.h"
#include "npuref/catalog/input_values.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// Whether its first elements, up to many, are all one value.
bool SeemsConstant(const TensorRef& tensor) {
  const Layout& layout = tensor.layout;
  const int64_t count = ElementCount(layout.shape());
  const auto at = [&](int64_t index) {
    return ElementBytes(layout.type(), tensor.bytes,
                        *layout.Offset(Unravel(index, layout.shape())));
  };
  for (int64_t index = 1; index < std::min<int64_t>(count, 4096); ++index) {
    if (at(index) != at(0)) return false;
  }
  return count > 1;
}

absl::Status AddWholeOutputs(const GoldenJob& job, const BoundCase& bound,
                             const std::vector<Tensor>& outputs) {
  for (size_t port = 0; port < outputs.size(); ++port) {
    NPUREF_RETURN_IF_ERROR(job.writer.Add(
        {.name = bound.output_names[port], .role = Role::kOutput},
        outputs[port].ref()));
  }
  return absl::OkStatus();
}

// With no more of each than one rank needs.
absl::StatusOr<std::vector<SharedTensor>> InputsForRank(const GoldenJob& job,
                                                        const BoundCase& bound,
                                                        int64_t rank) {
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : job.spec.inputs) {
    const std::optional<Slice> part =
        bound.problem->PartFor(bound.ports[inputs.size()], rank);
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor,
                            part ? job.spec.InputPart(input, *part, job.pool)
                                 : job.spec.Input(input, job.pool));
    inputs.push_back(std::move(tensor));
  }
  return inputs;
}

absl::Status WriteRanks(const GoldenJob& job, const BoundCase& bound,
                        Inputs inputs, const std::vector<int64_t>& wanted) {
  const Problem& problem = *bound.problem;
  std::vector<Tensor> wholes;
  for (const Layout& layout : problem.outputs()) {
    if (job.share || !problem.joins_ranks()) break;
    NPUREF_ASSIGN_OR_RETURN(Tensor whole, Tensor::Allocate(layout));
    wholes.push_back(std::move(whole));
  }
  const auto add = [&](const RankTensor& part) -> absl::Status {
    const std::string folder = RankFolder(part.rank);
    if (part.role == RankTensor::kInput) {
      const auto place = std::ranges::find(bound.ports, part.port);
      const CaseTensor& input = job.spec.inputs[place - bound.ports.begin()];
      return job.AddPart(
          {.name = input.name, .role = Role::kInput, .folder = folder},
          part.values, input.rank_storage.value_or(input.storage), part.offset);
    }
    const bool is_output = part.role == RankTensor::kOutput;
    if (is_output && !wholes.empty())
      NPUREF_RETURN_IF_ERROR(
          wholes[part.port].Paste(part.values, part.offset, {}, job.pool));
    return job.AddPart({.name = bound.output_names[part.port],
                        .role = is_output ? Role::kOutput : Role::kPartial,
                        .folder = folder},
                       part.values, problem.outputs()[part.port].storage(),
                       part.offset);
  };
  NPUREF_RETURN_IF_ERROR(problem.RunRanks(inputs, wanted, add, job.pool));
  return AddWholeOutputs(job, bound, wholes);
}

absl::Status WriteGraph(const GoldenJob& job, const BoundCase& bound,
                        const std::vector<SharedTensor>& inputs) {
  const Graph& graph = *bound.graph;
  const DiePlan& plan = *bound.plan;
  NPUREF_ASSIGN_OR_RETURN(const std::vector<GraphResult> results,
                          RunGraph(graph, plan, Refs(inputs), job.pool));
  job.writer.header()["plan"] = ToJson(graph, plan);
  for (size_t i = 0; i < results.size(); ++i) {
    GoldenName name = {.name = graph.outputs[i], .role = Role::kOutput};
    const TensorRef whole = results[i].whole.ref();
    NPUREF_RETURN_IF_ERROR(job.writer.Add(name, whole));
    for (int64_t die = 0; die < plan.dies && plan.dies > 1; ++die) {
      name.folder = absl::StrCat("die_", die);
      NPUREF_RETURN_IF_ERROR(job.AddPart(
          name, results[i].on_dies[die].ref(), whole.layout.storage(),
          plan.nodes[graph.results[i]].slices[die].offset));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status GoldenJob::Write(const BoundCase& bound) const {
  const int64_t ranks = bound.graph ? 0 : bound.problem->ranks();
  NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> wanted, Ranks(ranks));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<SharedTensor> tensors,
                          share&& wanted.size() == 1
                              ? InputsForRank(*this, bound, wanted[0])
                              : AddInputs());
  if (bound.problem == nullptr) return WriteGraph(*this, bound, tensors);
  const std::vector<std::optional<TensorRef>> inputs = bound.ByPort(tensors);
  NPUREF_RETURN_IF_ERROR(
      CheckInputValues(*bound.op, *bound.problem, inputs, warnings));
  NPUREF_RETURN_IF_ERROR(bound.problem->Describe(inputs, writer.header()));
  if (bound.graph) return WriteGraph(*this, bound, tensors);
  if (ranks > 0) return WriteRanks(*this, bound, inputs, wanted);
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                          bound.problem->Run(inputs, pool));
  return AddWholeOutputs(*this, bound, outputs);
}

absl::StatusOr<std::vector<SharedTensor>> GoldenJob::AddInputs() const {
  std::vector<SharedTensor> tensors;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, spec.Input(input, pool));
    // Sparse inputs of exact sums may start with many zeros.
    if (input.IsRandom() && !input.formula && !input.IsConstant() &&
        SeemsConstant(tensor.ref)) {
      warnings.push_back(absl::StrCat(
          "input ", Quoted(input.name), " is ",
          ElementValue(tensor.ref.layout.type(), tensor.ref.bytes, 0),
          " throughout, so it tests little: widen its range"));
    }
    // No device holds the stacked input of a collective.
    if (!share && !input.rank_storage)
      NPUREF_RETURN_IF_ERROR(writer.Add({.name = input.name}, tensor.ref));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

absl::StatusOr<std::vector<int64_t>> GoldenJob::Ranks(int64_t devices) const {
  NPUREF_ASSIGN_OR_RETURN(const Share::Range range,
                          share.value_or(Share()).Of(devices));
  std::vector<int64_t> ranks(range.size());
  std::iota(ranks.begin(), ranks.end(), range.begin);
  return ranks;
}

absl::Status GoldenJob::AddPart(const GoldenName& name, const TensorRef& values,
                                const Storage& storage,
                                const Shape& offset) const {
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Within(name.File(), Layout::Make(values.layout.type(),
                                       values.layout.shape(), storage)));
  NPUREF_ASSIGN_OR_RETURN(const Tensor part,
                          Tensor::Copy(values, layout, {}, pool));
  return writer.Add(name, part.ref(), offset);
}

std::string RankFolder(int64_t rank) { return absl::StrCat("rank_", rank); }

std::optional<int64_t> RankOfFolder(const std::string& folder) {
  std::string_view number = folder;
  int64_t rank = 0;
  if (absl::ConsumePrefix(&number, "rank_") && absl::SimpleAtoi(number, &rank))
    return rank;
  return std::nullopt;
}

}  // namespace npuref
