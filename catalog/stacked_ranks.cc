#include "npuref/catalog/stacked_ranks.h"

#include <numeric>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/layout/program.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/views.h"

namespace npuref {

absl::StatusOr<int64_t> StackedRanks(const Call& call) {
  const auto first_axis = [](const Layout& input) {
    return input.shape().empty() ? 0 : input.shape()[0];
  };
  int64_t ranks = first_axis(*call.inputs[0]);
  call.options["devices"].Read(ranks);
  NPUREF_RETURN_IF_ERROR(CheckDevices(ranks));
  for (const std::optional<Layout>& input : call.inputs) {
    if (input && first_axis(*input) != ranks)
      return Invalid("the first axis of ", input->ToString(),
                     " must count the ", ranks, " ranks");
  }
  return ranks;
}

absl::Status GiveMembers(RankSink sink, Inputs inputs, int64_t rank) {
  for (size_t port = 0; port < inputs.size(); ++port) {
    if (!inputs[port]) continue;
    const TensorRef member = {.layout = Indexed(inputs[port]->layout, {rank}),
                              .bytes = inputs[port]->bytes};
    NPUREF_RETURN_IF_ERROR(GiveSlice(sink, RankTensor::kInput, port, rank,
                                     member,
                                     Slice::All(member.layout.shape())));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> RunAllRanks(const Problem& problem,
                                                Inputs inputs,
                                                ThreadPool* pool) {
  std::vector<Tensor> stacked;
  for (const Layout& own : problem.outputs()) {
    if (own.shape().full())
      return Invalid("the output has too many axes for one of ranks");
    Shape shape = {problem.ranks()};
    for (const int64_t extent : own.shape()) shape.push_back(extent);
    NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                            Layout::Make(own.type(), shape));
    NPUREF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(layout));
    stacked.push_back(std::move(tensor));
  }
  const auto paste = [&](const RankTensor& part) -> absl::Status {
    if (part.role != RankTensor::kOutput) return absl::OkStatus();
    Tensor& whole = stacked[part.port];
    NPUREF_ASSIGN_OR_RETURN(
        const Program copy,
        Program::Make(part.values.layout, Indexed(whole.layout(), {part.rank}),
                      {}, /*pad=*/false));
    copy.Run(part.values.bytes, whole.bytes().data(), pool);
    return absl::OkStatus();
  };
  std::vector<int64_t> every_rank(problem.ranks());
  std::iota(every_rank.begin(), every_rank.end(), 0);
  NPUREF_RETURN_IF_ERROR(problem.RunRanks(inputs, every_rank, paste, pool));
  return stacked;
}

}  // namespace npuref
