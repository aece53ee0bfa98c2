// "op": "MatMul" and "BatchMatMul", whole and rank by rank.

#include <algorithm>
#include <map>
#include <utility>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/case.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/golden/plan_json.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/matmul_ranks.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

class RankWriter {
 public:
  RankWriter(const GoldenJob& job, const std::vector<SharedTensor>& inputs,
             const MatMulRanks& ranks)
      : job_(job),
        inputs_(inputs),
        ranks_(ranks),
        plan_(ranks.plan),
        output_(job.spec.outputs[0]) {}

  // Writes ranks that compute the same slice, and puts that into `whole` if
  // there is one.
  absl::Status WriteGroup(const std::vector<int64_t>& members,
                          Tensor* whole) const {
    const Slice slice = plan_.partial.SliceOf(plan_.out_shape, members[0]);
    NPUREF_ASSIGN_OR_RETURN(const std::vector<Tensor> partials,
                            ranks_.Partials(members[0]));
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(ranks_.problem.contraction.out_type, slice.shape));
    NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(layout));
    NPUREF_RETURN_IF_ERROR(
        ranks_.Result(members[0], partials, layout, result.bytes().data()));
    for (const int64_t rank : members) {
      for (size_t i = 0; i < inputs_.size(); ++i)
        NPUREF_RETURN_IF_ERROR(WriteInput(i, rank));
      if (!partials.empty()) {
        NPUREF_RETURN_IF_ERROR(job_.AddSlice(
            {output_.name, Role::kPartial, RankFolder(rank)},
            partials[plan_.KPart(rank)].ref(), Slice::All(slice.shape),
            output_.storage, slice.offset));
      }
      const Slice kept = plan_.out.SliceOf(plan_.out_shape, rank).Within(slice);
      NPUREF_RETURN_IF_ERROR(
          job_.AddSlice({output_.name, Role::kOutput, RankFolder(rank)},
                        result.ref(), kept, output_.storage, slice.offset));
    }
    return whole == nullptr
               ? absl::OkStatus()
               : whole->Paste(result.ref(), slice.offset, {}, job_.pool);
  }

 private:
  absl::Status WriteInput(size_t index, int64_t rank) const {
    const CaseTensor& input = job_.spec.inputs[index];
    const TensorRef& whole = inputs_[index].ref;
    const GoldenName name = {input.name, Role::kInput, RankFolder(rank)};
    if (index < 2) {
      return job_.AddSlice(
          name, whole,
          (index == 0 ? plan_.a : plan_.b).SliceOf(whole.layout.shape(), rank),
          input.storage);
    }
    if (RoleOf(input) == "grad")
      return job_.AddSlice(
          name, whole, plan_.out.SliceOf(plan_.out_shape, rank), input.storage);
    NPUREF_ASSIGN_OR_RETURN(
        const Slice slice,
        Within(input.name,
               ranks_.SliceOfExtra(RoleOf(input), whole.layout.shape(), rank)));
    if (RoleOf(input) != "bias" || !ranks_.problem.contraction.start ||
        plan_.KPart(rank) == 0) {
      return job_.AddSlice(name, whole, slice, input.storage);
    }
    // The bias enters on the first K rank only, so the others start from zeros.
    NPUREF_ASSIGN_OR_RETURN(
        const Layout layout,
        Layout::Make(whole.layout.type(), slice.shape, input.storage));
    NPUREF_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(layout));
    std::ranges::fill(zeros.bytes(), std::byte{0});
    return job_.writer.Add(name, zeros.ref(), slice.offset);
  }

  const GoldenJob& job_;
  const std::vector<SharedTensor>& inputs_;
  const MatMulRanks& ranks_;
  const MatMulPlan& plan_;
  const CaseTensor& output_;
};

absl::Status WriteRanks(const GoldenJob& job,
                        const std::vector<SharedTensor>& inputs,
                        const MatMulOptions& options,
                        const MatMulProblem& problem, const MatMulPlan& plan,
                        const Layout& layout) {
  job.writer.header()["plan"] = ToJson(plan);
  NPUREF_ASSIGN_OR_RETURN(const std::vector<int64_t> wanted,
                          job.Ranks(plan.devices()));
  std::map<int64_t, std::vector<int64_t>> by_slice;
  for (const int64_t rank : wanted)
    by_slice[plan.ForwardGroupOf(rank)[0] / plan.repeats].push_back(rank);
  std::optional<Tensor> whole;
  if (!job.share) {
    NPUREF_ASSIGN_OR_RETURN(whole, Tensor::Allocate(layout));
  }
  const MatMulRanks ranks = {problem, plan, options.reduction, job.pool};
  const RankWriter writer(job, inputs, ranks);
  for (const auto& [first, members] : by_slice) {
    NPUREF_RETURN_IF_ERROR(
        writer.WriteGroup(members, whole ? &*whole : nullptr));
  }
  return whole ? job.writer.Add({job.spec.outputs[0].name, Role::kOutput},
                                whole->ref())
               : absl::OkStatus();
}

// The inputs, with no more of A and B than one rank's group multiplies.
absl::StatusOr<std::vector<SharedTensor>> GroupInputs(const GoldenJob& job,
                                                      MatMulPlan plan,
                                                      int64_t rank) {
  const Case& spec = job.spec;
  const MatMulShapes& shapes = plan.shapes;
  plan.a.tensor_map[shapes.a.size() - (shapes.transpose_a ? 2 : 1)] = -1;
  plan.b.tensor_map[shapes.b.size() - (shapes.transpose_b ? 1 : 2)] = -1;
  const Slice parts[] = {plan.a.SliceOf(shapes.a, rank),
                         plan.b.SliceOf(shapes.b, rank)};
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(
        SharedTensor tensor,
        inputs.size() < 2
            ? spec.InputPart(input, parts[inputs.size()], job.pool)
            : spec.Input(input, job.pool));
    inputs.push_back(std::move(tensor));
  }
  return inputs;
}

absl::Status WriteGradients(const GoldenJob& job,
                            const std::vector<SharedTensor>& inputs,
                            const TensorRef& dy, const MatMulOptions& options,
                            const MatMulPlan& plan) {
  job.writer.header()["gradient_factor"] = plan.repeats;
  for (const bool of_b : {false, true}) {
    NPUREF_RETURN_IF_ERROR(WriteGradient(
        job, {plan, options, inputs[0].ref, inputs[1].ref, dy, of_b, job.pool},
        job.spec.outputs[of_b ? 2 : 1], options.distribution.has_value()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteMatMulGolden(const GoldenJob& job) {
  const Case& spec = job.spec;
  MatMulOptions options = ReadMatMulOptions(spec.root);
  const auto grad = std::ranges::find(spec.inputs, "grad", RoleOf);
  const bool backward = grad != spec.inputs.end();
  NPUREF_RETURN_IF_ERROR(spec.Expect(
      MatMulKeys(), 2, 3 + std::size(kScaleFields), backward ? 3 : 1));
  const CaseTensor& output = spec.outputs[0];
  options.out_type = output.type;
  options.out_storage = output.storage;
  std::optional<MatMulPlan> plan;
  if (options.distribution || backward) {
    NPUREF_ASSIGN_OR_RETURN(plan, PlanOfCase(spec, options));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const std::vector<int64_t> ranks,
      job.Ranks(options.distribution ? plan->devices() : 0));
  NPUREF_ASSIGN_OR_RETURN(const std::vector<SharedTensor> inputs,
                          job.share&& ranks.size() == 1 && !backward
                              ? GroupInputs(job, *plan, ranks[0])
                              : job.Inputs());
  NPUREF_RETURN_IF_ERROR(BindRoles(spec, inputs, options));
  NPUREF_ASSIGN_OR_RETURN(
      const MatMulProblem problem,
      Within(spec.path,
             MatMulProblem::Make(inputs[0].ref, inputs[1].ref, options)));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      output.OutputLayout(problem.contraction.out_type, problem.shape()));
  job.writer.header().update(ToJson(options, problem));
  if (backward) {
    NPUREF_RETURN_IF_ERROR(WriteGradients(
        job, inputs, inputs[grad - spec.inputs.begin()].ref, options, *plan));
  }
  if (options.distribution)
    return WriteRanks(job, inputs, options, problem, *plan, layout);
  NPUREF_ASSIGN_OR_RETURN(Tensor y, Tensor::Allocate(layout));
  NPUREF_RETURN_IF_ERROR(
      RunProduct(problem.contraction, layout, y.bytes().data(), job.pool));
  return job.writer.Add({output.name, Role::kOutput}, y.ref());
}

}  // namespace npuref
