// A MatMul fused with AllReduce, ReduceScatter or AllGather. Every input is
// that of all ranks, stacked along a first axis.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/stacked_ranks.h"
#include "npuref/catalog/vendor_product.h"
#include "npuref/layout/views.h"
#include "npuref/ops/gemm/held_tensor.h"
#include "npuref/ops/gemm/product.h"
#include "npuref/ops/rank_products.h"

namespace npuref {
namespace {

enum class Fused : uint8_t { kAllReduce, kReduceScatter, kAllGather };

// One rank's product. It keeps alive what that refers to.
struct RankProduct {
  FusedProduct product;
  std::vector<HeldTensor> held;
};

struct CollectivePlan {
  // The ranks' x1, joined along M.
  absl::StatusOr<HeldTensor> Gathered(const TensorRef& stacked) const {
    const bool transposed = product.prototype.options.transpose_a;
    Shape joined = Indexed(stacked.layout, {0}).shape();
    joined[transposed ? 1 : 0] *= ranks;
    const Layout by_rank =
        transposed ? Permuted(stacked.layout, {1, 0, 2}) : stacked.layout;
    return HeldTensor::Copied({.layout = by_rank, .bytes = stacked.bytes},
                              stacked.layout.type(), joined);
  }

  // Its rows are one matrix, even if x1 has more axes. `gathered` takes the
  // place of x1, if there is one.
  absl::StatusOr<RankProduct> ProductOf(
      Inputs inputs, int64_t rank, const std::optional<HeldTensor>& gathered,
      DataType type) const {
    std::vector<std::optional<TensorRef>> own(inputs.begin(), inputs.end());
    std::vector<HeldTensor> held;
    for (size_t port = 0; port < own.size(); ++port) {
      if (!own[port]) continue;
      own[port]->layout = Indexed(own[port]->layout, {rank});
      const Shape& shape = own[port]->layout.shape();
      const bool is_by_token =
          product.inputs[port] == ProductInput::kTokenScale;
      const bool has_rows =
          port == 0 || product.inputs[port] == ProductInput::kLastAddend;
      if (shape.size() <= (is_by_token ? 1 : 2) || !(is_by_token || has_rows))
        continue;
      const int64_t count = ElementCount(shape);
      const Shape flat =
          is_by_token
              ? Shape{count}
              : Shape{count / std::max<int64_t>(shape.back(), 1), shape.back()};
      NPUREF_ASSIGN_OR_RETURN(HeldTensor rows,
                              HeldTensor::Reshaped(*own[port], flat));
      own[port] = rows.ref;
      held.push_back(std::move(rows));
    }
    if (gathered) own[0] = gathered->ref;
    RankProduct result = {.product = product.With(own, type),
                          .held = std::move(held)};
    result.product.middle_type = type;
    return result;
  }

  absl::StatusOr<std::optional<HeldTensor>> GatheredIfNeeded(
      Inputs inputs) const {
    if (kind != Fused::kAllGather) return std::nullopt;
    return Gathered(*inputs[0]);
  }

  ProductPlan product;
  Fused kind;
  int64_t ranks;
  Reduction reduction;
};

class CollectiveProductProblem : public Problem {
 public:
  CollectiveProductProblem(std::vector<Layout> outputs, CollectivePlan plan,
                           ProductForm form)
      : Problem(std::move(outputs)),
        plan_(std::move(plan)),
        form_(std::move(form)) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    return RunAllRanks(*this, inputs, pool);
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    manifest["devices"] = plan_.ranks;
    if (plan_.kind != Fused::kAllGather)
      manifest["reduce_order"] = Name(plan_.reduction.order);
    NPUREF_ASSIGN_OR_RETURN(const RankProduct first,
                            plan_.ProductOf(inputs, 0, std::nullopt, type()));
    return plan_.product.Describe(first.product, manifest);
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    const bool is_own = result.rank && *result.rank >= 0 &&
                        *result.rank < plan_.ranks &&
                        result.part.shape == outputs()[0].shape();
    if (result.port != 0 || !is_own || !IsFloat(type())) return std::nullopt;
    NPUREF_ASSIGN_OR_RETURN(Derivation derivation,
                            plan_.kind == Fused::kAllGather
                                ? DeriveGathered(inputs, *result.rank)
                                : DeriveReduced(inputs, *result.rank));
    return ForWholeOutput(std::move(derivation), result.part.shape);
  }

  std::optional<ProductForm> product() const override { return form_; }
  int64_t ranks() const override { return plan_.ranks; }

  absl::Status RunRanks(Inputs inputs, std::span<const int64_t> wanted,
                        RankSink sink, ThreadPool* pool) const override {
    NPUREF_ASSIGN_OR_RETURN(const std::optional<HeldTensor> gathered,
                            plan_.GatheredIfNeeded(inputs));
    std::optional<Tensor> result;
    for (const int64_t rank : wanted) {
      NPUREF_RETURN_IF_ERROR(GiveMembers(sink, inputs, rank));
      if (gathered || !result) {
        NPUREF_ASSIGN_OR_RETURN(
            result, gathered ? ResultOf(inputs, rank, gathered, pool)
                             : Reduced(inputs, pool));
      }
      Shape whole = outputs()[0].shape();
      Slice own = Slice::All(whole);
      if (plan_.kind == Fused::kReduceScatter) {
        own = RowsOf(rank);
        whole[0] *= plan_.ranks;
      }
      NPUREF_ASSIGN_OR_RETURN(const HeldTensor shaped,
                              HeldTensor::Reshaped(result->ref(), whole));
      NPUREF_RETURN_IF_ERROR(
          GiveSlice(sink, RankTensor::kOutput, 0, rank, shaped.ref, own));
      if (gathered)
        NPUREF_RETURN_IF_ERROR(GiveSlice(sink, RankTensor::kOutput, 1, rank,
                                         gathered->ref,
                                         Slice::All(outputs()[1].shape())));
    }
    return absl::OkStatus();
  }

 private:
  DataType type() const { return outputs()[0].type(); }

  // Of a ReduceScatter.
  Slice RowsOf(int64_t rank) const {
    Slice rows = Slice::All(outputs()[0].shape());
    rows.offset[0] = rank * rows.shape[0];
    return rows;
  }

  absl::StatusOr<Tensor> ResultOf(Inputs inputs, int64_t rank,
                                  const std::optional<HeldTensor>& gathered,
                                  ThreadPool* pool) const {
    NPUREF_ASSIGN_OR_RETURN(const RankProduct own,
                            plan_.ProductOf(inputs, rank, gathered, type()));
    NPUREF_ASSIGN_OR_RETURN(const Contraction sums, own.product.Sums());
    return RunProduct(sums, pool);
  }

  absl::StatusOr<Tensor> Reduced(Inputs inputs, ThreadPool* pool) const {
    std::vector<Tensor> parts;
    for (int64_t rank = 0; rank < plan_.ranks; ++rank) {
      NPUREF_ASSIGN_OR_RETURN(Tensor part,
                              ResultOf(inputs, rank, std::nullopt, pool));
      parts.push_back(std::move(part));
    }
    return Reduce(Refs(parts), plan_.reduction, pool);
  }

  absl::StatusOr<Derivation> DeriveGathered(Inputs inputs, int64_t rank) const {
    NPUREF_ASSIGN_OR_RETURN(const HeldTensor gathered,
                            plan_.Gathered(*inputs[0]));
    NPUREF_ASSIGN_OR_RETURN(const RankProduct own,
                            plan_.ProductOf(inputs, rank, gathered, type()));
    NPUREF_ASSIGN_OR_RETURN(Derivation derivation, own.product.Derive());
    std::shared_ptr<const Tensor>& owner = derivation.products->a.owner;
    if (owner == nullptr) owner = gathered.owner;
    return derivation;
  }

  absl::StatusOr<Derivation> DeriveReduced(Inputs inputs, int64_t rank) const {
    std::vector<RankProduct> products;
    std::vector<Contraction> parts;
    while (std::ssize(parts) < plan_.ranks) {
      NPUREF_ASSIGN_OR_RETURN(
          RankProduct own,
          plan_.ProductOf(inputs, std::ssize(parts), std::nullopt, type()));
      NPUREF_ASSIGN_OR_RETURN(Contraction sums, own.product.Sums());
      parts.push_back(std::move(sums));
      products.push_back(std::move(own));
    }
    NPUREF_ASSIGN_OR_RETURN(const Contraction sums, SumOverRanks(parts));
    const Slice box =
        plan_.kind == Fused::kReduceScatter ? RowsOf(rank) : sums.box;
    return Derivation::OfProducts(sums.Restricted(box),
                                  {std::get<TensorRef>(sums.a.source),
                                   std::get<TensorRef>(sums.b.source)},
                                  box, /*names_unit=*/!form_.unit.empty());
  }

  const CollectivePlan plan_;
  const ProductForm form_;
};

absl::StatusOr<CollectivePlan> ReadCollectivePlan(const Call& call,
                                                  Fused kind) {
  using enum ProductInput;
  std::vector<ProductInput> inputs = {kA,      kB,       kBias,  kLastAddend,
                                      kBScale, kBOffset, kScale, kTokenScale};
  inputs.resize(call.inputs.size());
  NPUREF_ASSIGN_OR_RETURN(
      ProductPlan product,
      ProductPlan::Of(call, inputs, "is_trans_a", "is_trans_b"));
  ReadAntiquantGroupSize(call.options, product.prototype.options);
  if (const JsonField op = call.options["reduce_op"];
      op && !IsOneOf(op.Text(), "sum"))
    op.Fail("only sum is computed");
  NPUREF_ASSIGN_OR_RETURN(const int64_t ranks, StackedRanks(call));
  const Layout& x1 = *call.inputs[0];
  const int most_axes =
      kind == Fused::kAllReduce && !product.prototype.options.transpose_a ? 3
                                                                          : 2;
  const int axes = x1.shape().size() - 1;
  if (axes < 2 || axes > most_axes || call.inputs[1]->shape().size() != 3)
    return Invalid("each rank's x1 and x2 must be matrices",
                   most_axes == 3 ? ", or x1 a batch of them" : "");
  if (IsFloat(x1.type()) && Bits(x1.type()) < 16)
    return Invalid("x1 of ", Name(x1.type()), " is not computed");
  return CollectivePlan{.product = std::move(product),
                        .kind = kind,
                        .ranks = ranks,
                        .reduction = ReadReduction(call.options)};
}

template <Fused kKind>
absl::StatusOr<std::unique_ptr<Problem>> BindCollectiveProduct(
    const Call& call) {
  NPUREF_ASSIGN_OR_RETURN(CollectivePlan plan, ReadCollectivePlan(call, kKind));
  const Layout& x1 = *call.inputs[0];
  const DataType type = call.outputs[0].type.value_or(
      IsFloat(x1.type()) ? x1.type() : DequantisedType(call));
  if (!IsFloat(type) || Bits(type) < 16)
    return Invalid("y cannot be ", Name(type),
                   ", only a float of 16 bits or more");
  const std::vector<std::optional<TensorRef>> inputs = WithoutData(call.inputs);
  NPUREF_ASSIGN_OR_RETURN(const std::optional<HeldTensor> gathered,
                          plan.GatheredIfNeeded(inputs));
  NPUREF_ASSIGN_OR_RETURN(const RankProduct first,
                          plan.ProductOf(inputs, 0, gathered, type));
  NPUREF_ASSIGN_OR_RETURN(const Contraction sums, first.product.Sums());
  Shape shape = sums.box.shape;
  if (shape.size() != 2)
    return Invalid("each rank's bias and scales must fit one matrix");
  if (x1.shape().size() == 4) shape = {x1.shape()[1], x1.shape()[2], shape[1]};
  if (kKind == Fused::kReduceScatter) {
    if (shape[0] % plan.ranks != 0)
      return Invalid(plan.ranks, " ranks do not divide M = ", shape[0]);
    shape[0] /= plan.ranks;
  }
  std::vector<Layout> outputs;
  NPUREF_ASSIGN_OR_RETURN(Layout y, call.PlainOutput(0, type, shape));
  outputs.push_back(std::move(y));
  if (gathered) {
    NPUREF_ASSIGN_OR_RETURN(
        Layout joined,
        call.PlainOutput(1, x1.type(), gathered->ref.layout.shape()));
    if (joined.type() != x1.type())
      return Invalid("gather_out has the type of x1, not ",
                     Name(joined.type()));
    outputs.push_back(std::move(joined));
  }
  ProductForm form = plan.product.FormOf(plan.product.With(inputs, type));
  // A batch of x1 meets one x2.
  if (Shape& a = form.matrices->a; a.size() == 4) a.erase(1);
  form.is_stacked = true;
  form.summed_matrices = gathered ? 1 : plan.ranks;
  return std::make_unique<CollectiveProductProblem>(
      std::move(outputs), std::move(plan), std::move(form));
}

constexpr Port kRankProductInputs[] = {
    {.name = "x1", .help = "Each rank's [M, K]"},
    {.name = "x2", .help = "Each rank's [K, N]"},
    OptionalPort("bias", "Each rank's [N]"),
    OptionalPort("x3", "Each rank's addend, of the result's shape"),
    OptionalPort("antiquant_scale", "For narrow weights"),
    OptionalPort("antiquant_offset", "For narrow weights"),
    OptionalPort("dequant_scale", "[1] or [N], for an int8 x1"),
    OptionalPort("pertoken_scale", "[M], for an int8 x1")};
constexpr std::span<const Port> kPlainRankInputs =
    std::span(kRankProductInputs).first(3);
constexpr Port kRankProductOutputs[] = {
    {.name = "y", .help = "Each rank's result"},
    {.name = "gather_out", .help = "All ranks' x1, joined along M"}};

constexpr Option kTransposedX1 =
    SwitchOption("is_trans_a", "x1 is stored as [K, M]");
constexpr Option kTransposedX2 =
    SwitchOption("is_trans_b", "x2 is stored as [N, K]");
constexpr Option kRankGroup = IgnoredOption("group", Option::kText);
constexpr Option kCommTurn = IgnoredOption("comm_turn", Option::kInteger);
constexpr Option kRankSize = IgnoredOption("rank_size", Option::kInteger);
constexpr Option kReduceOp =
    ValueOption("reduce_op", Option::kText, "Only sum is computed", "sum");

constexpr Option kAllGatherProductOptions[] = {
    kDevicesOption, kTransposedX1, kTransposedX2, kRankGroup,
    kCommTurn,      kRankSize,     kUnitOption};
constexpr Option kReduceScatterProductOptions[] = {
    kDevicesOption, kTransposedX1, kTransposedX2, kRankGroup,        kCommTurn,
    kRankSize,      kUnitOption,   kReduceOp,     kReduceOrderOption};
constexpr Option kAllReduceProductOptions[] = {
    kDevicesOption,       kTransposedX1, kTransposedX2,
    kRankGroup,           kCommTurn,     kRankSize,
    kUnitOption,          kReduceOp,     kReduceOrderOption,
    kAntiquantGroupOption};

constexpr std::string_view kRankProductExample = R"({"devices": 3,
    "inputs": [{"name": "x1", "dtype": "float16", "shape": [6, 40]},
               {"name": "x2", "dtype": "float16", "shape": [40, 20]},
               {"name": "bias", "dtype": "float16", "shape": [20]}],
    "outputs": [{"name": "y"}]})";
constexpr std::string_view kRankProductSource =
    "ops-transformer, mc2: the README";
constexpr std::string_view kRankRoundingChoice =
    "The device's roundings are not documented. We cast to the type of y "
    "before and after adding x3, and reduce in that type, by reduce_order.";

}  // namespace

extern const Operator kMatmulAllReduce = {
    .name = "MatmulAllReduce",
    .summary = "Each rank's finished product, summed over the ranks",
    .inputs = kRankProductInputs,
    .outputs = std::span(kRankProductOutputs).first(1),
    .options = kAllReduceProductOptions,
    .example = kRankProductExample,
    .bind = BindCollectiveProduct<Fused::kAllReduce>,
    .spread = Operator::Spread::kStackedRanks,
    .can_be_node = false,
    .formula =
        "Each rank finishes its product with its own bias and scales, in one "
        "of GroupedMatmul's three forms, and adds x3. Then the ranks are "
        "summed. A MatMul with a strategy differs: it scales after the sum, "
        "and adds its bias once.",
    .source = kRankProductSource,
    .our_choice = kRankRoundingChoice};

extern const Operator kMatmulReduceScatter = {
    .name = "MatmulReduceScatter",
    .summary = "The sum of the ranks' products, of which each keeps some rows",
    .inputs = kPlainRankInputs,
    .outputs = std::span(kRankProductOutputs).first(1),
    .options = kReduceScatterProductOptions,
    .example = kRankProductExample,
    .bind = BindCollectiveProduct<Fused::kReduceScatter>,
    .spread = Operator::Spread::kStackedRanks,
    .can_be_node = false,
    .formula =
        "The sum over the ranks of x1 @ x2 + bias. Rank r keeps the r-th block "
        "of rows, so the ranks must divide M.",
    .source = kRankProductSource,
    .our_choice = kRankRoundingChoice};

extern const Operator kAllGatherMatmul = {
    .name = "AllGatherMatmul",
    .summary = "Gathers the ranks' rows, and multiplies them on each rank",
    .inputs = kPlainRankInputs,
    .outputs = kRankProductOutputs,
    .options = kAllGatherProductOptions,
    .example = R"({"devices": 3,
        "inputs": [{"name": "x1", "dtype": "float16", "shape": [6, 40]},
                   {"name": "x2", "dtype": "float16", "shape": [40, 20]}],
        "outputs": [{"name": "y"}, {"name": "gather_out"}]})",
    .bind = BindCollectiveProduct<Fused::kAllGather>,
    .spread = Operator::Spread::kStackedRanks,
    .can_be_node = false,
    .formula = "y = gather_out @ x2 + bias, with each rank's own x2 and bias.",
    .source = kRankProductSource};

}  // namespace npuref
