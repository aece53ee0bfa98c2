// plan slice, plan matmul, plan redistribute and plan dies.

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/table.h"
#include "npuref/base/text.h"
#include "npuref/catalog/graph/die_plan_json.h"
#include "npuref/catalog/plan_json.h"
#include "npuref/cli/common_flags.h"
#include "npuref/diagnosis/plan_picture.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"

namespace npuref {
namespace {

Shape List(Arguments& arguments, const std::string& flag) {
  return arguments.Get(flag, ParseList).value_or(Shape());
}

Flags ShardingFlags(const std::string& prefix) {
  return {{prefix + "dev-matrix", "DIMS", "The device matrix", Flag::kRequired},
          {prefix + "tensor-map", "AXES",
           "For each axis, the device axis that cuts it, from the right, or -1",
           Flag::kRequired}};
}

Sharding ReadSharding(Arguments& arguments, const std::string& prefix) {
  return {List(arguments, prefix + "dev-matrix"),
          List(arguments, prefix + "tensor-map")};
}

std::string ToText(const Slice& slice) {
  return absl::StrCat(ToString(slice.shape), " at ", ToString(slice.offset));
}

std::string ToText(const RankGroups& groups) {
  const auto group = [](std::string* out, const auto& ranks) {
    absl::StrAppend(out, "{", absl::StrJoin(ranks, ","), "}");
  };
  const std::string text =
      groups.empty() ? "none" : absl::StrJoin(groups, " ", group);
  constexpr size_t kLongest = 80;
  return text.size() <= kLongest
             ? text
             : absl::StrCat(text.substr(0, kLongest), "... (", groups.size(),
                            " groups of ", groups[0].size(), ")");
}

absl::StatusOr<Report> PlanSlice(Arguments& arguments) {
  const Shape shape = List(arguments, "--shape");
  const Sharding sharding = ReadSharding(arguments, "--");
  const int64_t rank = arguments.Get("--rank", ParseInteger).value_or(0);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_RETURN_IF_ERROR(sharding.Check(shape));
  if (rank < 0 || rank >= sharding.devices())
    return Invalid("there is no rank ", rank, " among ", sharding.devices());
  return Report(ToJson(sharding.SliceOf(shape, rank)),
                ToText(sharding.SliceOf(shape, rank)) + "\n");
}

std::string CostTable(std::span<const RankedStrategy> strategies) {
  Rows rows = {{"strategy", "score", "computation", "communication", "memory",
                "padding", "tiles"}};
  for (const auto& [strategy, cost] : strategies) {
    rows.push_back({strategy.ToString(), absl::StrFormat("%.1f", cost.score),
                    absl::StrCat(cost.computation),
                    absl::StrCat(cost.forward + cost.backward),
                    absl::StrCat(cost.memory), absl::StrCat(cost.padding),
                    cost.aligned ? "aligned" : "broken"});
  }
  return Table(rows);
}

Report PlanReport(const MatMulPlan& plan, const RankedStrategy& ranked) {
  Json json = ToJson(plan);
  json["cost"] = ToJson(ranked.cost);
  const auto row = [](std::string name, const Sharding& sharding,
                      const Shape& shape, const std::string& groups) {
    return std::vector{std::move(name), ToString(sharding.tensor_map),
                       ToString(sharding.SliceOf(shape, 0).shape), groups};
  };
  const std::string forward =
      plan.k_cut == 1
          ? "no collective"
          : absl::StrCat(Name(plan.forward), " ", ToText(plan.ForwardGroups()));
  return {json, absl::StrCat(
                    "device matrix ", ToString(plan.a.dev_matrix),
                    plan.gathered ? ", gathered form" : "",
                    plan.out.dev_matrix == plan.a.dev_matrix
                        ? ""
                        : "; for the result " + ToString(plan.out.dev_matrix),
                    "\n",
                    Table({{"", "map", "slice", "groups"},
                           row("A", plan.a, plan.shapes.a,
                               "mirror " + ToText(plan.a.MirrorGroups())),
                           row("B", plan.b, plan.shapes.b,
                               "mirror " + ToText(plan.b.MirrorGroups())),
                           row("result", plan.out, plan.out_shape, forward)}),
                    "\n", CostTable({&ranked, 1}))};
}

absl::StatusOr<Report> PlanMatMul(Arguments& arguments) {
  const MatMulShapes shapes = {
      List(arguments, "--a-shape"), List(arguments, "--b-shape"),
      arguments.Has("--transpose-a"), arguments.Has("--transpose-b")};
  const DataType type =
      arguments.Get("--dtype", ParseDataType).value_or(DataType::kFloat32);
  const Storage storage = {arguments.Text("--format", "FRACTAL_NZ")};
  const std::optional<int64_t> devices =
      arguments.Get("--devices", ParseInteger);
  std::optional<Distribution> distribution = ReadDistribution(arguments);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  std::vector<RankedStrategy> ranked;
  if (!distribution) {
    if (!devices || arguments.Has("--reduce-scatter"))
      return Invalid(
          "without --strategy, give --devices and no --reduce-scatter");
    NPUREF_ASSIGN_OR_RETURN(ranked,
                            SearchStrategies(shapes, *devices, type, storage));
    distribution = {ranked[0].strategy, devices};
  }
  NPUREF_ASSIGN_OR_RETURN(const MatMulPlan plan,
                          MatMulPlan::Make(shapes, *distribution));
  NPUREF_ASSIGN_OR_RETURN(const StrategyCost cost,
                          StrategyCost::Of(plan, type, storage));
  if (arguments.Has("--svg"))
    NPUREF_RETURN_IF_ERROR(
        WriteFile(arguments.Text("--svg"), AsBytes(PlanPicture(plan))));
  if (ranked.empty()) return PlanReport(plan, {distribution->strategy, cost});
  Json strategies;
  for (const RankedStrategy& entry : ranked) {
    strategies.push_back(
        {{"strategy",
          Json::array({ToJson(entry.strategy.a), ToJson(entry.strategy.b)})}});
    strategies.back().update(ToJson(entry.cost));
  }
  return Report({{"strategies", strategies}}, CostTable(ranked));
}

absl::StatusOr<Report> PlanRedistribute(Arguments& arguments) {
  const Redistribution move = {List(arguments, "--shape"),
                               ReadSharding(arguments, "--from-"),
                               ReadSharding(arguments, "--to-")};
  const DataType type =
      arguments.Get("--dtype", ParseDataType).value_or(DataType::kFloat32);
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_RETURN_IF_ERROR(move.Check());
  const Json json = ToJson(move, type);
  Rows rows = {{"from", "to", "box"}};
  for (int64_t rank = 0; rank < move.to.devices(); ++rank) {
    for (const Transfer& transfer : move.TransfersTo(rank))
      rows.push_back({absl::StrCat(transfer.from), absl::StrCat(rank),
                      ToText(transfer.box)});
  }
  return Report(json, absl::StrCat(Table(rows), json["bytes_moved"].dump(),
                                   " bytes move, and ",
                                   json["bytes_kept"].dump(), " stay\n"));
}

absl::StatusOr<Report> PlanDies(Arguments& arguments) {
  const std::string path = arguments.Text("GRAPH");
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
  const Graph graph = ReadGraph(root);
  const int64_t dies =
      arguments.Get("--dies", ParseInteger).value_or(ReadDies(root));
  NPUREF_RETURN_IF_ERROR(arguments.status());
  NPUREF_RETURN_IF_ERROR(root.status());
  NPUREF_ASSIGN_OR_RETURN(const DiePlan plan,
                          Within(path, DiePlan::Make(graph, dies)));
  Rows rows;
  const auto add = [&](std::string name, std::string what,
                       const std::vector<Slice>& slices) {
    rows.push_back({std::move(name), std::move(what)});
    for (const Slice& slice : slices) rows.back().push_back(ToText(slice));
  };
  auto step = plan.steps.begin();
  const auto add_steps = [&](int consumer) {
    for (; step != plan.steps.end() && step->consumer == consumer; ++step)
      add("+ " + step->name, "of " + graph.nodes[step->producer].name,
          step->slices);
  };
  for (int i = 0; i < std::ssize(plan.nodes); ++i) {
    add_steps(i);
    if (plan.nodes[i].op != nullptr)
      add(graph.nodes[i].name, graph.nodes[i].op, plan.nodes[i].slices);
  }
  add_steps(-1);
  return Report(ToJson(graph, plan),
                absl::StrCat(Name(plan.cut_type), " over ", dies, " dies\n",
                             Table(rows)));
}

}  // namespace

std::vector<Command> PlanCommands() {
  const Flag shape = {"--shape", "DIMS", "The whole tensor's shape",
                      Flag::kRequired};
  const Flag dtype = {"--dtype", "TYPE",
                      "The type whose bytes are counted; by default float32"};
  return {
      {"plan slice", "Give one rank's slice of a tensor",
       "--shape 6,8 --dev-matrix 2,3 --tensor-map=0,1 --rank 4",
       Flags{shape, {"--rank", "R", "The rank", Flag::kRequired}} +
           ShardingFlags("--"),
       PlanSlice},
      {"plan matmul", "Explain a MatMul strategy, or list all with their costs",
       "--a-shape 128,32 --b-shape 32,64 --devices 8",
       Flags{
           {"--a-shape", "DIMS", "As stored", Flag::kRequired},
           {"--b-shape", "DIMS", "As stored", Flag::kRequired},
           dtype,
           {"--format", "FORMAT",
            "The format whose padding is counted; by default FRACTAL_NZ"},
           {"--svg", "FILE",
            "Draw who holds what under the strategy, or under the best one"}} +
           StrategyFlags(),
       PlanMatMul},
      {"plan redistribute",
       "List the boxes that move when a tensor's sharding changes",
       "--shape 4,6 --from-dev-matrix 2 --from-tensor-map=0,-1 --to-dev-matrix "
       "3 --to-tensor-map=-1,0",
       Flags{shape, dtype} + ShardingFlags("--from-") + ShardingFlags("--to-"),
       PlanRedistribute},
      {"plan dies",
       "Cut a graph over the dies of a chip",
       "examples/two_dies.json",
       {{"GRAPH", "", "A JSON graph", Flag::kRequired},
        {"--dies", "N", "By default the file's, or 2"}},
       PlanDies}};
}

}  // namespace npuref
