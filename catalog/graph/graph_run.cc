#include "npuref/catalog/graph/graph_run.h"

#include <memory>
#include <tuple>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/catalog/graph/node_call.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/reduction.h"

namespace npuref {
namespace {

// One value on every die.
using OnDies = std::vector<Tensor>;

class Runner {
 public:
  Runner(const Graph& graph, const DiePlan& plan, ThreadPool* pool)
      : graph_(graph), plan_(plan), pool_(pool), values_(graph.nodes.size()) {}

  absl::Status Feed(int index, const TensorRef& value) {
    for (int64_t die = 0; die < plan_.dies; ++die) {
      NPUREF_ASSIGN_OR_RETURN(
          Tensor copy,
          Tensor::Copy(value, plan_.nodes[index].layout, {}, pool_));
      values_[index].push_back(std::move(copy));
    }
    return absl::OkStatus();
  }

  absl::Status Compute(int index) {
    const DiePlan::PlannedNode& planned = plan_.nodes[index];
    std::vector<OnDies> inputs(planned.edges.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int64_t die = 0; die < plan_.dies; ++die) {
        NPUREF_ASSIGN_OR_RETURN(Tensor input,
                                Fetch(graph_.nodes[index].sources[i],
                                      planned.edges[i].slices[die], die));
        inputs[i].push_back(std::move(input));
      }
      if (planned.edges[i].reduce)
        NPUREF_RETURN_IF_ERROR(AllReduce(inputs[i], /*average=*/true));
      if (planned.fission)
        NPUREF_RETURN_IF_ERROR(AllReduce(inputs[i], /*average=*/false));
    }
    for (int64_t die = 0; die < plan_.dies; ++die) {
      std::vector<TensorRef> own;
      for (const OnDies& input : inputs) own.push_back(input[die].ref());
      NPUREF_RETURN_IF_ERROR(ComputeOnDie(index, die, own));
    }
    return absl::OkStatus();
  }

  // A slice of a value, from the die's own copy or, if it is cut, from those
  // who have it.
  absl::StatusOr<Tensor> Fetch(int value, const Slice& wanted,
                               int64_t die) const {
    const DiePlan::PlannedNode& producer = plan_.nodes[value];
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, LayoutOf(value, wanted));
    NPUREF_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(layout));
    for (int64_t from = 0; from < plan_.dies; ++from) {
      const Slice common = wanted.Overlap(producer.slices[from]);
      if ((!producer.cut && from != die) || ElementCount(common.shape) == 0)
        continue;
      NPUREF_ASSIGN_OR_RETURN(const TensorRef part,
                              Window(values_[value][from].ref(),
                                     common.Within(producer.slices[from])));
      NPUREF_RETURN_IF_ERROR(
          tensor.Paste(part, common.Within(wanted).offset, {}, pool_));
    }
    return tensor;
  }

  void Release(int value) { values_[value].clear(); }

 private:
  // A die's slices make a smaller call of the same operator.
  absl::Status ComputeOnDie(int index, int64_t die,
                            std::span<const TensorRef> inputs) {
    const DiePlan::PlannedNode& planned = plan_.nodes[index];
    Node node = graph_.nodes[index];
    if (!planned.pads.empty()) {
      Shape pads = planned.Window()->pads;
      std::tie(pads[0], pads[1]) = planned.pads[die];
      node.attributes["pads"] = pads;
    }
    const std::vector<int> places = graph_.OutputsOf(index);
    std::vector<OutputWish> wishes;
    for (const int place : places) {
      const Layout& whole = plan_.nodes[place].layout;
      wishes.push_back({.type = whole.type(), .storage = whole.storage()});
    }
    std::vector<Layout> layouts;
    for (const TensorRef& input : inputs) layouts.push_back(input.layout);
    NPUREF_ASSIGN_OR_RETURN(const std::unique_ptr<Problem> problem,
                            BindNode(node, layouts, std::move(wishes)));
    NPUREF_ASSIGN_OR_RETURN(
        std::vector<Tensor> outputs,
        problem->Run(ByPort(*planned.op, node, inputs), pool_));
    for (size_t port = 0; port < places.size(); ++port)
      values_[places[port]].push_back(std::move(outputs[port]));
    return absl::OkStatus();
  }

  absl::StatusOr<Layout> LayoutOf(int value, const Slice& slice) const {
    const Layout& whole = plan_.nodes[value].layout;
    return Layout::Make(whole.type(), slice.shape, whole.storage());
  }

  absl::Status AllReduce(OnDies& tensors, bool average) const {
    NPUREF_ASSIGN_OR_RETURN(const Tensor sum, Reduce(Refs(tensors), {}, pool_));
    for (Tensor& tensor : tensors) {
      NPUREF_ASSIGN_OR_RETURN(
          tensor, average ? Divide(sum.ref(), static_cast<double>(plan_.dies),
                                   tensor.layout())
                          : Tensor::Copy(sum.ref(), tensor.layout()));
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const DiePlan& plan_;
  ThreadPool* const pool_;
  std::vector<OnDies> values_;
};

}  // namespace

absl::StatusOr<std::vector<GraphResult>> RunGraph(
    const Graph& graph, const DiePlan& plan, std::span<const TensorRef> values,
    ThreadPool* pool) {
  if (plan.nodes.size() != graph.nodes.size())
    return Invalid("a graph with unknown extents cannot be run");
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const int source : node.sources) ++uses[source];
  }
  for (const int result : graph.results) ++uses[result];
  Runner runner(graph, plan, pool);
  size_t fed = 0;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    absl::Status status;
    if (node.kind == Node::kOperator) {
      status = runner.Compute(i);
    } else if (node.kind != Node::kFurtherOutput) {
      status = fed < values.size() ? runner.Feed(i, values[fed++])
                                   : Invalid("there is no value for it");
    }
    NPUREF_RETURN_IF_ERROR(Within("node " + Quoted(node.name), status));
    for (const int source : node.sources) {
      if (--uses[source] == 0) runner.Release(source);
    }
  }
  std::vector<GraphResult> results;
  for (const int value : graph.results) {
    NPUREF_ASSIGN_OR_RETURN(
        Tensor whole,
        runner.Fetch(value, Slice::All(plan.nodes[value].layout.shape()), 0));
    results.push_back({.whole = std::move(whole)});
    for (int64_t die = 0; die < plan.dies; ++die) {
      NPUREF_ASSIGN_OR_RETURN(
          Tensor own, runner.Fetch(value, plan.nodes[value].slices[die], die));
      results.back().on_dies.push_back(std::move(own));
    }
  }
  return results;
}

}  // namespace npuref
