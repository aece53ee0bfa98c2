// The collectives: AllReduce, ReduceScatter, AllGather, AllToAll and Broadcast.
// Each takes the inputs of all ranks, stacked along a first axis.

#include "npuref/ops/collectives.h"
#include "npuref/catalog/stacked_ranks.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

TensorRef MemberOf(const TensorRef& stacked, int64_t rank) {
  return {.layout = Indexed(stacked.layout, {rank}), .bytes = stacked.bytes};
}

class CollectiveProblem : public Problem {
 public:
  CollectiveProblem(Layout output, const Collective& collective, int64_t ranks)
      : Problem({std::move(output)}), collective_(collective), ranks_(ranks) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    return RunAllRanks(*this, inputs, pool);
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    manifest["devices"] = ranks_;
    if (const std::optional<Reduction> how = reduction()) {
      manifest["reduce"] = Name(how->op);
      manifest["reduce_order"] = Name(how->order);
      manifest["reduce_dtype"] =
          Name(how->type.value_or(inputs[0]->layout.type()));
    }
    if (collective_.Splits()) manifest["split_axis"] = collective_.split_axis;
    if (collective_.Joins()) manifest["concat_axis"] = collective_.concat_axis;
    if (collective_.kind == Collective::kBroadcast)
      manifest["root"] = collective_.root;
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    if (!reduction() || reduction()->op != Reduction::Op::kSum)
      return std::nullopt;
    NPUREF_ASSIGN_OR_RETURN(
        const Slice box,
        result.part.BoxIn(MemberOf(*inputs[0], 0).layout.shape()));
    return Derivation{.over_ranks = true, .operands = {*inputs[0]}, .box = box};
  }

  std::optional<Reduction> reduction() const override {
    if (!collective_.Reduces()) return std::nullopt;
    return collective_.reduction;
  }

  int64_t ranks() const override { return ranks_; }

  absl::Status RunRanks(Inputs inputs, std::span<const int64_t> wanted,
                        RankSink sink, ThreadPool* pool) const override {
    NPUREF_ASSIGN_OR_RETURN(const Collective::Result result,
                            Collect(inputs, pool));
    const TensorRef whole = result.whole.ref();
    for (const int64_t rank : wanted) {
      NPUREF_RETURN_IF_ERROR(GiveMembers(sink, inputs, rank));
      NPUREF_RETURN_IF_ERROR(
          GiveSlice(sink, RankTensor::kOutput, 0, rank, whole,
                    result.sharding.SliceOf(whole.layout.shape(), rank)));
    }
    return absl::OkStatus();
  }

 private:
  // In the output's type.
  absl::StatusOr<Collective::Result> Collect(Inputs inputs,
                                             ThreadPool* pool) const {
    std::vector<TensorRef> members;
    for (int64_t rank = 0; rank < ranks_; ++rank)
      members.push_back(MemberOf(*inputs[0], rank));
    NPUREF_ASSIGN_OR_RETURN(Collective::Result result,
                            collective_.Run(members, pool));
    NPUREF_ASSIGN_OR_RETURN(
        result.whole, ToPlain(result.whole.ref(), outputs()[0].type(), pool));
    return result;
  }

  const Collective collective_;
  const int64_t ranks_;
};

template <Collective::Kind kKind>
absl::StatusOr<std::unique_ptr<Problem>> BindCollective(const Call& call) {
  const JsonField& options = call.options;
  Collective collective = {.kind = kKind, .reduction = ReadReduction(options)};
  if (const JsonField op = options["reduce"])
    collective.reduction.op = op.Take(Reduction::ParseOp(op.Text()));
  options["split_axis"].Read(collective.split_axis);
  options["concat_axis"].Read(collective.concat_axis);
  options["root"].Read(collective.root);

  const Layout& stacked = *call.inputs[0];
  NPUREF_ASSIGN_OR_RETURN(const int64_t ranks, StackedRanks(call));
  NPUREF_ASSIGN_OR_RETURN(
      const Shape shape,
      collective.ShapeOnEachRank(Indexed(stacked, {0}).shape(), ranks));
  NPUREF_ASSIGN_OR_RETURN(Layout output,
                          call.PlainOutput(0, stacked.type(), shape));
  return std::make_unique<CollectiveProblem>(std::move(output), collective,
                                             ranks);
}

constexpr Port kStackedInput[] = {{.name = "x", .help = "Each rank's tensor"}};
constexpr Port kStackedOutput[] = {{.name = "y", .help = "Each rank's result"}};

constexpr Option kReduceOption = {.name = "reduce",
                                  .kind = Option::kText,
                                  .value_name = "OP",
                                  .help = "sum, max, min or prod",
                                  .by_default = "sum"};
constexpr Option kSplitAxisOption = {
    .name = "split_axis",
    .kind = Option::kInteger,
    .value_name = "AXIS",
    .help = "Rank j is sent the j-th part along it",
    .by_default = "0"};
constexpr Option kConcatAxisOption = {
    .name = "concat_axis",
    .kind = Option::kInteger,
    .value_name = "AXIS",
    .help = "What arrives is joined along it, in the order of the ranks",
    .by_default = "0"};
constexpr Option kRootOption = {.name = "root",
                                .kind = Option::kInteger,
                                .value_name = "RANK",
                                .help = "The rank that sends",
                                .by_default = "0"};

constexpr Option kAllReduceOptions[] = {kDevicesOption, kReduceOption,
                                        kReduceOrderOption, kReduceTypeOption};
constexpr Option kReduceScatterOptions[] = {
    kDevicesOption, kReduceOption, kReduceOrderOption, kReduceTypeOption,
    kSplitAxisOption};
constexpr Option kAllGatherOptions[] = {kDevicesOption, kConcatAxisOption};
constexpr Option kAllToAllOptions[] = {kDevicesOption, kSplitAxisOption,
                                       kConcatAxisOption};
constexpr Option kBroadcastOptions[] = {kDevicesOption, kRootOption};

template <Collective::Kind kKind>
constexpr Operator CollectiveEntry(std::string_view summary,
                                   std::span<const Option> options) {
  return {.name = Collective::kNames[kKind],
          .summary = summary,
          .inputs = kStackedInput,
          .outputs = kStackedOutput,
          .options = options,
          .example = R"({"devices": 3,
              "inputs": [{"name": "x", "dtype": "float16", "shape": [6, 5]}],
              "outputs": [{"name": "y"}]})",
          .bind = BindCollective<kKind>,
          .spread = Operator::Spread::kStackedRanks,
          .can_be_node = false};
}

}  // namespace

extern const Operator kAllReduce = CollectiveEntry<Collective::kAllReduce>(
    "Gives every rank the reduction of all ranks' tensors", kAllReduceOptions);
extern const Operator kReduceScatter =
    CollectiveEntry<Collective::kReduceScatter>(
        "Gives each rank its part of that reduction", kReduceScatterOptions);
extern const Operator kAllGather = CollectiveEntry<Collective::kAllGather>(
    "Gives every rank all ranks' tensors, joined", kAllGatherOptions);
extern const Operator kAllToAll = CollectiveEntry<Collective::kAllToAll>(
    "Gives each rank its part of every rank's tensor, joined",
    kAllToAllOptions);
extern const Operator kBroadcast = CollectiveEntry<Collective::kBroadcast>(
    "Gives every rank one rank's tensor", kBroadcastOptions);

}  // namespace npuref
