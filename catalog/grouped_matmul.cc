// GroupedMatmul: one product for each group of rows, or of K.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/vendor_product.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/gemm/product.h"

namespace npuref {
namespace {

constexpr size_t kGroupedX = 0;
constexpr size_t kGroupedWeight = 1;
constexpr size_t kGroupListPort = 7;
constexpr size_t kGroupedTokenScale = 8;

// Which axis the groups divide.
enum class GroupAxis : uint8_t { kRows, kDepth };

TensorRef RangeOf(const TensorRef& tensor, int axis, const RowGroup& group) {
  Slice part = Slice::All(tensor.layout.shape());
  part.offset[axis] = group.begin;
  part.shape[axis] = group.end - group.begin;
  return {.layout = UncheckedSlice(tensor.layout, part.offset, part.shape),
          .bytes = tensor.bytes};
}

struct Grouping {
  // The axes of x and of the weight that the groups divide.
  int AxisOfX() const {
    return (axis == GroupAxis::kRows) == plan.prototype.options.transpose_a ? 1
                                                                            : 0;
  }
  int AxisOfWeight() const {
    return plan.prototype.options.transpose_b ? 1 : 0;
  }

  FusedProduct ProductOf(Inputs inputs, const RowGroup& group,
                         DataType type) const {
    std::vector<std::optional<TensorRef>> own(inputs.begin(), inputs.end());
    for (size_t port = 0; port < own.size(); ++port) {
      if (!own[port] || port == kGroupListPort) continue;
      if (port == kGroupedX || port == kGroupedTokenScale) {
        own[port] =
            RangeOf(*own[port], port == kGroupedX ? AxisOfX() : 0, group);
      } else if (axis == GroupAxis::kDepth) {
        own[port] = RangeOf(*own[port], AxisOfWeight(), group);
      } else {
        own[port]->layout = Indexed(own[port]->layout, {group.expert});
      }
    }
    return plan.With(own, type);
  }

  // The group's part of the output.
  Slice PlaceOf(const RowGroup& group, const Shape& output) const {
    Slice place = Slice::All(output);
    place.offset[0] = axis == GroupAxis::kRows ? group.begin : group.expert;
    place.shape[0] = axis == GroupAxis::kRows ? group.end - group.begin : 1;
    return place;
  }

  ProductPlan plan;
  GroupAxis axis;
  GroupList list;
};

class GroupedProblem : public Problem {
 public:
  GroupedProblem(Layout output, Grouping grouping, ProductForm form)
      : Problem({std::move(output)}),
        grouping_(std::move(grouping)),
        form_(std::move(form)) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    const Layout& out = outputs()[0];
    NPUREF_ASSIGN_OR_RETURN(const std::vector<RowGroup> groups,
                            GroupsOf(inputs));
    NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(out));
    if (groups.empty() || groups.back().end < grouping_.list.rows)
      std::ranges::fill(result.bytes(), std::byte{0});
    for (const RowGroup& group : groups) {
      const Slice place = grouping_.PlaceOf(group, out.shape());
      Layout window = UncheckedSlice(out, place.offset, place.shape);
      if (grouping_.axis == GroupAxis::kDepth) window = Indexed(window, {0});
      NPUREF_ASSIGN_OR_RETURN(
          const Contraction sums,
          grouping_.ProductOf(inputs, group, out.type()).Sums());
      NPUREF_RETURN_IF_ERROR(
          RunProduct(sums, window, result.bytes().data(), pool));
    }
    return Only(std::move(result));
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    return grouping_.plan.Describe(
        grouping_.ProductOf(inputs, {}, outputs()[0].type()), manifest);
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    const Shape& shape = outputs()[0].shape();
    if (result.part.shape != shape) return std::nullopt;
    NPUREF_ASSIGN_OR_RETURN(const std::vector<RowGroup> groups,
                            GroupsOf(inputs));
    Derivation whole;
    std::vector<Derivation::Piece>& pieces = whole.pieces.emplace();
    for (const RowGroup& group : groups) {
      const Slice place = grouping_.PlaceOf(group, shape);
      if (ElementCount(place.shape) == 0) continue;
      NPUREF_ASSIGN_OR_RETURN(
          Derivation own,
          grouping_.ProductOf(inputs, group, result.part.type).Derive());
      pieces.push_back({.place = place, .derivation = std::move(own)});
    }
    return whole;
  }

  std::optional<ProductForm> product() const override { return form_; }

  std::optional<GroupListInput> group_list() const override {
    return GroupListInput{.port = kGroupListPort, .list = grouping_.list};
  }

 private:
  absl::StatusOr<std::vector<RowGroup>> GroupsOf(Inputs inputs) const {
    return Within("group_list", grouping_.list.Read(*inputs[kGroupListPort]));
  }

  const Grouping grouping_;
  const ProductForm form_;
};

// An integer option that may be only one of `allowed`.
int64_t ReadOneOf(const JsonField& field, std::optional<int64_t> otherwise,
                  const Shape& allowed) {
  const int64_t value = field || !otherwise ? field.Integer() : *otherwise;
  if (std::ranges::count(allowed, value) > 0) return value;
  field.Fail(absl::StrCat(value, " is not computed, only ", ToString(allowed)));
  return allowed[0];
}

absl::Status CheckGroupedShapes(const Call& call, const Grouping& grouping) {
  const bool by_rows = grouping.axis == GroupAxis::kRows;
  for (size_t port = kGroupedWeight + 1; port < call.inputs.size(); ++port) {
    if (!call.inputs[port] || port == kGroupListPort) continue;
    const Shape& shape = call.inputs[port]->shape();
    const bool is_by_token = port == kGroupedTokenScale;
    const int64_t needed =
        is_by_token ? grouping.list.rows : grouping.list.experts;
    if (shape.size() < (is_by_token ? 1 : 2) || shape[0] != needed) {
      return Invalid(
          call.op->inputs[port].name, " has shape ", ToString(shape), ", not ",
          is_by_token ? "a value for each of the " : "a row for each of the ",
          needed, is_by_token ? " rows" : " experts");
    }
  }
  const Shape& weight = call.inputs[kGroupedWeight]->shape();
  if (!by_rows && weight[grouping.AxisOfWeight()] != grouping.list.rows)
    return Invalid("x has K = ", grouping.list.rows, ", but the weight is ",
                   ToString(weight));
  return Within("group_list",
                grouping.list.Check(*call.inputs[kGroupListPort]));
}

absl::StatusOr<Grouping> ReadGrouping(const Call& call) {
  using enum ProductInput;
  const JsonField& options = call.options;
  const bool by_rows =
      ReadOneOf(options["group_type"], std::nullopt, {0, 2}) == 0;
  const auto kind = static_cast<GroupListKind>(ReadOneOf(
      options["group_list_type"], 0, by_rows ? Shape{0, 1, 2} : Shape{0, 1}));
  ReadOneOf(options["split_item"], 3, {2, 3});
  ReadOneOf(options["act_type"], 0, {0});
  std::vector<ProductInput> inputs = {
      kA, kB, kBias, kScale, kRefused, kBScale, kBOffset, kOther, kTokenScale};
  if (!by_rows)
    inputs = {kA,       kB,       kRefused, kRefused, kRefused,
              kRefused, kRefused, kOther,   kRefused};
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan plan,
      ProductPlan::Of(call, inputs, "transpose_x", "transpose_weight"));
  const Shape& x = call.inputs[kGroupedX]->shape();
  const Shape& weight = call.inputs[kGroupedWeight]->shape();
  const Shape& list = call.inputs[kGroupListPort]->shape();
  if (x.size() != 2 || weight.size() != (by_rows ? 3 : 2) || list.empty() ||
      ElementCount(list) == 0 || weight[0] == 0) {
    return Invalid("x is ", ToString(x), " and the weight ", ToString(weight),
                   by_rows ? "; they must be [M, K] and [G, K, N]"
                           : "; they must be [K, M] and [K, N]",
                   ", with at least one group");
  }
  Grouping grouping = {.plan = std::move(plan),
                       .axis = by_rows ? GroupAxis::kRows : GroupAxis::kDepth};
  grouping.list = {.kind = kind,
                   .experts = by_rows ? weight[0] : list[0],
                   .rows = x[grouping.AxisOfX()],
                   .may_leave_rows = true};
  NPUREF_RETURN_IF_ERROR(CheckGroupedShapes(call, grouping));
  return grouping;
}

absl::StatusOr<std::unique_ptr<Problem>> BindGroupedMatmul(const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(Grouping grouping, ReadGrouping(call));
  DataType type = call.inputs[kGroupedX]->type();
  if (IsInteger(type))
    type = call.inputs[3] ? DequantisedType(call) : DataType::kInt32;
  type = call.outputs[0].type.value_or(type);
  const std::vector<std::optional<TensorRef>> inputs = WithoutData(call.inputs);
  const FusedProduct all_rows =
      grouping.ProductOf(inputs, {.end = grouping.list.rows}, type);
  NPUREF_ASSIGN_OR_RETURN(const Contraction sums, all_rows.Sums());
  Shape shape = sums.box.shape;
  if (grouping.axis == GroupAxis::kDepth)
    shape = {grouping.list.experts, shape[0], shape[1]};
  NPUREF_ASSIGN_OR_RETURN(Layout output, call.PlainOutput(0, type, shape));
  ProductForm form = grouping.plan.FormOf(grouping.plan.With(inputs, type));
  form.is_stacked = true;
  return std::make_unique<GroupedProblem>(std::move(output),
                                          std::move(grouping), std::move(form));
}

constexpr Port kGroupedInputs[] = {
    {.name = "x", .help = "[M, K]"},
    {.name = "weight",
     .help = "[G, K, N], or [K, N] where the groups divide K"},
    OptionalPort("bias", "[G, N]"),
    OptionalPort("scale", "[G, N], for an int8 x"),
    OptionalPort("offset", "It must be left out"),
    OptionalPort("antiquant_scale", "[G, N], for narrow weights"),
    OptionalPort("antiquant_offset", "[G, N]"),
    {.name = "group_list", .help = "The groups, as group_list_type says"},
    OptionalPort("per_token_scale", "[M]")};
constexpr Port kGroupedOutputs[] = {
    {.name = "y", .help = "[M, N], or [G, M, N] where the groups divide K"}};
constexpr Option kGroupedOptions[] = {
    ValueOption("group_type", Option::kInteger, "0 divides M, and 2 divides K"),
    ValueOption("group_list_type", Option::kInteger,
                "0 lists the groups' ends, 1 their counts, and 2 pairs of an "
                "expert and a count",
                "0"),
    kTransposeXOption,
    kTransposeWeightOption,
    ValueOption("split_item", Option::kInteger,
                "2 or 3, which both give one output", "3"),
    ValueOption("act_type", Option::kInteger,
                "Only 0, for no activation, is computed", "0"),
    IgnoredOption("dtype", Option::kType),
    IgnoredOption("tuning_config", Option::kList),
    kUnitOption};

}  // namespace

extern const Operator kGroupedMatmul = {
    .name = "GroupedMatmul",
    .summary =
        "A product for each group of rows, as a mixture of experts needs",
    .inputs = kGroupedInputs,
    .outputs = kGroupedOutputs,
    .options = kGroupedOptions,
    .example = R"({"group_type": 0, "group_list_type": 1,
        "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [12, 40]},
                   {"name": "weight", "dtype": "bfloat16", "shape": [3, 40, 20]},
                   null, null, null, null, null,
                   {"name": "group_list", "dtype": "int64", "shape": [3], "values": [4, 0, 7]}],
        "outputs": [{"name": "y"}]})",
    .bind = BindGroupedMatmul,
    .formula =
        "Each group is a MatMulV3, a QuantBatchMatmulV3 of int8, or a "
        "WeightQuantBatchMatmulV2, with its expert's weight, bias and scales. "
        "Where the groups divide K, an empty one gives zeros.",
    .source = "ops-transformer, gmm/grouped_matmul: its reference script",
    .our_choice =
        "A device leaves the rows after the last group unwritten. The golden "
        "has zeros there, and compare ignores them. A random group_list covers "
        "all rows."};

}  // namespace npuref
