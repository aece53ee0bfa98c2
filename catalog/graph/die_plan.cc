#include "npuref/catalog/graph/die_plan.h"

#include <algorithm>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/catalog/graph/node_call.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

using PlannedNode = DiePlan::PlannedNode;
using Step = DiePlan::Step;

struct CutAxes {
  std::string_view format;
  int n;
  int h;
};
constexpr CutAxes kCutAxes[] = {{"NCHW", 0, 2},    {"NHWC", 0, 1},
                                {"CHWN", 3, 1},    {"HWCN", 3, 0},
                                {"NC1HWC0", 0, 2}, {"NC1HWC0_C04", 0, 2}};

bool IsDynamic(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.shape && std::ranges::count(*node.shape, -1) > 0;
  });
}

class Planner {
 public:
  Planner(const Graph& graph, DiePlan& plan) : graph_(graph), plan_(plan) {}

  absl::Status Run() {
    for (const Node& node : graph_.nodes)
      NPUREF_RETURN_IF_ERROR(Within("node " + Quoted(node.name), Infer(node)));
    for (int i = 0; i < std::ssize(graph_.nodes); ++i)
      NPUREF_RETURN_IF_ERROR(
          Within("node " + Quoted(graph_.nodes[i].name), Cut(i)));
    for (const int result : graph_.results) {
      if (plan_.nodes[result].cut)
        AddStep(Step::kGather, result, -1, Whole(result));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Infer(const Node& node) {
    if (node.kind == Node::kOperator) return InferOperator(node);
    if (node.kind == Node::kFurtherOutput) {
      const Problem& producer = *plan_.nodes[node.sources[0]].problem;
      plan_.nodes.push_back({.layout = producer.outputs()[node.output_port]});
      return absl::OkStatus();
    }
    if (!node.shape) return Invalid("it needs a shape");
    NPUREF_ASSIGN_OR_RETURN(
        Layout layout,
        Layout::Make(node.type.value_or(DataType::kFloat32), *node.shape,
                     node.storage.value_or(Storage())));
    plan_.nodes.push_back({.layout = std::move(layout)});
    return absl::OkStatus();
  }

  absl::Status InferOperator(const Node& node) {
    NPUREF_ASSIGN_OR_RETURN(const Operator* op, OperatorOf(node));
    std::vector<Layout> inputs;
    for (const int source : node.sources)
      inputs.push_back(plan_.nodes[source].layout);
    std::vector<OutputWish> wishes = {WishOf(node)};
    for (const int further : node.further_outputs)
      wishes.push_back(WishOf(graph_.nodes[further]));
    NPUREF_ASSIGN_OR_RETURN(const std::shared_ptr<const Problem> problem,
                            BindNode(node, inputs, wishes));
    if (wishes.size() > problem->outputs().size()) {
      return Invalid("here ", op->name, " gives ", problem->outputs().size(),
                     " outputs, not ", wishes.size());
    }
    PlannedNode& planned = plan_.nodes.emplace_back(PlannedNode{
        .layout = problem->outputs()[0], .op = op, .problem = problem});
    planned.fission =
        planned.MaySumOverDies() && plan_.cut_type == CutType::kCutN;
    return absl::OkStatus();
  }

  // The logical axis along which a value would be cut, or -1.
  int Axis(int value) const {
    const Layout& layout = plan_.nodes[value].layout;
    if (CutAxis(layout.storage().format, plan_.cut_type) < 0) return -1;
    return AxisOf(layout, plan_.cut_type == CutType::kCutN ? 'N' : 'H');
  }

  std::vector<Slice> Whole(int value) const {
    return std::vector(plan_.dies,
                       Slice::All(plan_.nodes[value].layout.shape()));
  }

  absl::StatusOr<std::vector<Slice>> Parts(int value) const {
    const Shape& shape = plan_.nodes[value].layout.shape();
    Sharding sharding = {.dev_matrix = {plan_.dies},
                         .tensor_map = Shape(shape.size(), -1)};
    sharding.tensor_map[Axis(value)] = 0;
    NPUREF_RETURN_IF_ERROR(
        Within(Quoted(graph_.nodes[value].name), sharding.Check(shape)));
    std::vector<Slice> parts;
    for (int64_t die = 0; die < plan_.dies; ++die)
      parts.push_back(sharding.SliceOf(shape, die));
    return parts;
  }

  // Whether the operator needs a slice of this input to compute a slice of its
  // output.
  bool Follows(int index, size_t input) const {
    const PlannedNode& node = plan_.nodes[index];
    if (node.Window()) return input == 0;
    const Shape& own =
        plan_.nodes[graph_.nodes[index].sources[input]].layout.shape();
    const int axis = Axis(index) - (node.layout.shape().size() - own.size());
    return axis >= 0 && own[axis] == node.layout.shape()[Axis(index)];
  }

  absl::StatusOr<bool> IsCut(int index) const {
    const Node& node = graph_.nodes[index];
    const PlannedNode& planned = plan_.nodes[index];
    const bool is_local =
        planned.Window() || (planned.Step() && !planned.MaySumOverDies());
    bool can = is_local && Axis(index) >= 0;
    for (size_t i = 0; i < node.sources.size() && can; ++i)
      can = !Follows(index, i) || Axis(node.sources[i]) == Axis(index);
    if (!node.cut_support) return can;
    const auto stated = [&](size_t list, int value) {
      const int axis =
          CutAxis(plan_.nodes[value].layout.storage().format, plan_.cut_type);
      return axis >= 0 && axis < (*node.cut_support)[list].size() &&
             (*node.cut_support)[list][axis] == 1;
    };
    const bool cut = stated(node.sources.size(), index);
    bool consistent = can || !cut;
    for (size_t i = 0; i < node.sources.size() && consistent; ++i)
      consistent = stated(i, node.sources[i]) == (cut && Follows(index, i));
    if (!consistent)
      return Invalid("under ", Name(plan_.cut_type), ", ", planned.op->name,
                     " cannot compute the output that its cut_support states "
                     "from the inputs that it states");
    return cut;
  }

  // Widens each die's rows of the input to those that its output rows read.
  void AddHalo(int index, std::vector<Slice>& slices) {
    const Node& node = graph_.nodes[index];
    const ConvGeometry window = *plan_.nodes[index].Window();
    const int axis = Axis(index);
    const int64_t height = plan_.nodes[node.sources[0]].layout.shape()[axis];
    for (int64_t die = 0; die < plan_.dies; ++die) {
      const Slice& out = plan_.nodes[index].slices[die];
      const int64_t first =
          out.offset[axis] * window.strides[0] - window.pads[0];
      const int64_t rows =
          (out.shape[axis] - 1) * window.strides[0] + window.Reach(0);
      slices[die].offset[axis] = std::clamp<int64_t>(first, 0, height);
      slices[die].shape[axis] = std::clamp<int64_t>(first + rows, 0, height) -
                                slices[die].offset[axis];
      const int64_t above = std::clamp<int64_t>(-first, 0, rows);
      plan_.nodes[index].pads.emplace_back(
          above, rows - above - slices[die].shape[axis]);
    }
  }

  // Lets an HcomAllReduce before or after `value` serve for the dies too, if
  // there is one.
  bool UseExistingAllReduce(int value) {
    if (first_all_reduce_.empty()) FindAllReduces();
    const size_t found = first_all_reduce_[value];
    if (found == graph_.nodes.size()) return false;
    plan_.nodes[found].fission = true;
    return true;
  }

  void FindAllReduces() {
    const size_t count = graph_.nodes.size();
    std::vector<size_t> before(count);
    for (size_t i = 0; i < count; ++i)
      before[i] = plan_.nodes[i].MaySumOverDies() ? i : count;
    std::vector<size_t> after = before;
    for (size_t i = 0; i < count; ++i) {
      const size_t mirrored = count - 1 - i;
      for (const int source : graph_.nodes[i].sources)
        before[i] = std::min(before[i], before[source]);
      for (const int source : graph_.nodes[mirrored].sources)
        after[source] = std::min(after[source], after[mirrored]);
    }
    for (size_t i = 0; i < count; ++i)
      first_all_reduce_.push_back(std::min(before[i], after[i]));
  }

  absl::Status Cut(int index) {
    const Node& node = graph_.nodes[index];
    PlannedNode& planned = plan_.nodes[index];
    NPUREF_ASSIGN_OR_RETURN(planned.cut, IsCut(index));
    NPUREF_ASSIGN_OR_RETURN(planned.slices,
                            planned.cut ? Parts(index) : Whole(index));
    const bool on_h = plan_.cut_type == CutType::kCutH;
    for (size_t i = 0; i < node.sources.size(); ++i) {
      const int source = node.sources[i];
      const bool wants_cut = planned.cut && Follows(index, i);
      DiePlan::Edge edge;
      NPUREF_ASSIGN_OR_RETURN(edge.slices,
                              wants_cut ? Parts(source) : Whole(source));
      if (wants_cut && on_h && planned.Window()) AddHalo(index, edge.slices);
      if (edge.slices != plan_.nodes[source].slices) {
        const Step::Kind to_cut =
            plan_.nodes[source].cut ? Step::kHalo : Step::kSlice;
        AddStep(wants_cut ? to_cut : Step::kGather, source, index, edge.slices);
      }
      edge.reduce = on_h && node.gradient && !UseExistingAllReduce(source);
      if (edge.reduce) AddStep(Step::kReduce, source, index, edge.slices);
      planned.edges.push_back(std::move(edge));
    }
    return absl::OkStatus();
  }

  void AddStep(Step::Kind kind, int producer, int consumer,
               const std::vector<Slice>& slices) {
    constexpr std::string_view kTypes[] = {"Slice", "HcomAllGather", "Halo",
                                           "HcomAllReduce"};
    plan_.steps.push_back(
        {.kind = kind,
         .name = absl::StrCat(kTypes[kind], "_mds_", counts_[kind]++),
         .producer = producer,
         .consumer = consumer,
         .slices = slices});
  }

  const Graph& graph_;
  DiePlan& plan_;
  int counts_[4] = {};
  // For each node, the first HcomAllReduce that is before or after it, or else
  // the number of nodes.
  std::vector<size_t> first_all_reduce_;
};

}  // namespace

std::string_view Name(CutType type) {
  constexpr std::string_view kNames[] = {
      "NoCut", "CutN", "CutH", "DynamicCutN", "DynamicCutH", "DynamicCutAll"};
  return kNames[static_cast<int>(type)];
}

int CutAxis(std::string_view format, CutType type) {
  const CutAxes* axes = std::ranges::find(kCutAxes, format, &CutAxes::format);
  if (axes == std::end(kCutAxes)) return -1;
  if (type == CutType::kCutN) return axes->n;
  return type == CutType::kCutH ? axes->h : -1;
}

CutType ChooseCutType(const Graph& graph, int64_t dies) {
  CutType type = CutType::kNoCut;
  for (const Node& node : graph.nodes) {
    if (node.kind != Node::kInput || !node.shape || dies == 1 ||
        graph.has_subgraphs)
      continue;
    // Only the order of the axes matters here, and extents may be unknown.
    const absl::StatusOr<Layout> order =
        Layout::Make(DataType::kInt8, Shape(node.shape->size(), 1),
                     node.storage.value_or(Storage()));
    if (!order.ok() || node.shape->size() != 4 ||
        CutAxis(order->storage().format, CutType::kCutN) < 0)
      continue;
    const int64_t n = (*node.shape)[AxisOf(*order, 'N')];
    const int64_t h = (*node.shape)[AxisOf(*order, 'H')];
    if (n % dies == 0)
      return IsDynamic(graph) ? CutType::kDynamicCutN : CutType::kCutN;
    if (h % dies == 0)
      type = IsDynamic(graph) ? CutType::kDynamicCutH : CutType::kCutH;
    if (n == -1 && h == -1) type = CutType::kDynamicCutAll;
  }
  return type;
}

absl::StatusOr<DiePlan> DiePlan::Make(const Graph& graph, int64_t dies) {
  if (dies < 1 || dies > kMaxDies)
    return Invalid("dies is ", dies, "; it must be from 1 to ", kMaxDies);
  DiePlan plan = {.dies = dies, .cut_type = ChooseCutType(graph, dies)};
  if (!IsDynamic(graph)) NPUREF_RETURN_IF_ERROR(Planner(graph, plan).Run());
  return plan;
}

}  // namespace npuref
