#include "npuref/ops/fused_product.h"

#include <utility>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/views.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/held_tensor.h"

namespace npuref {
namespace {

bool IsWideFloat(DataType type) { return IsFloat(type) && Bits(type) >= 16; }

Factors FactorsOf(const HeldTensor& matrices) {
  return {.source = matrices.ref, .owner = matrices.owner};
}

// The type in which an operand is multiplied. Two unlike floats meet in
// float32.
DataType FactorType(const FusedProduct& product, const TensorRef& operand) {
  const DataType a = product.a.layout.type();
  const DataType b = product.b.layout.type();
  if (!IsWideFloat(a) || !IsWideFloat(b) || Bits(a) > 32 || Bits(b) > 32)
    return operand.layout.type();
  const DataType common = a == b ? a : DataType::kFloat32;
  return common == DataType::kFloat32 && product.narrows_to_float16
             ? DataType::kFloat16
             : common;
}

// As [batch..., M, K] or [batch..., K, N], in place where that can be.
absl::StatusOr<Factors> OperandOf(const FusedProduct& product, bool is_a) {
  const TensorRef& given = is_a ? product.a : product.b;
  const MatMulShapes shapes = product.Shapes();
  const Shape& shape = is_a ? shapes.a : shapes.b;
  const DataType type = FactorType(product, given);
  HeldTensor held = {.ref = given};
  if (type != given.layout.type() || shape != given.layout.shape()) {
    NPUREF_ASSIGN_OR_RETURN(held, HeldTensor::Copied(given, type, shape));
  }
  held.ref = Oriented(held.ref, is_a ? shapes.transpose_a : shapes.transpose_b);
  if (!product.sums_batches) return FactorsOf(held);
  // The batches follow each other along K.
  const Shape own = held.ref.layout.shape();
  if (is_a) held.ref.layout = Permuted(held.ref.layout, {1, 0, 2});
  const Shape joined =
      is_a ? Shape{own[1], own[0] * own[2]} : Shape{own[0] * own[1], own[2]};
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor along_k,
                          HeldTensor::Copied(held.ref, type, joined));
  return FactorsOf(along_k);
}

// Of the matrices of the output, to whose batches c may add.
absl::StatusOr<Shape> BoxShape(const FusedProduct& product) {
  const MatMulShapes shapes = product.Shapes();
  NPUREF_ASSIGN_OR_RETURN(Shape shape, shapes.ResultShape());
  if (product.sums_batches) {
    if (shapes.a.size() != 3 || shapes.b.size() != 3 ||
        shapes.a[0] != shapes.b[0])
      return Invalid(
          "a sum over the batch needs two operands of 3 axes and equal "
          "batches, not ",
          ToString(shapes.a), " and ", ToString(shapes.b));
    shape.erase(0);
  }
  if (!product.c || product.c->layout.shape().size() <= 2) return shape;
  Shape batches = product.c->layout.shape();
  batches[batches.size() - 2] = batches.back() = 1;
  return Within("c", BroadcastShape(shape, batches));
}

// A tensor that broadcasts to the output, as values for its matrices.
absl::StatusOr<BlockwiseValues> OutputValues(const FusedProduct& product,
                                             const TensorRef& values,
                                             const Shape& box) {
  if (!IsFloat(values.layout.type()))
    return Invalid("its type is ", Name(values.layout.type()), ", not a float");
  Shape shape = values.layout.shape();
  const bool a_is_vector = product.a.layout.shape().size() == 1;
  const bool b_is_vector = product.b.layout.shape().size() == 1;
  if (b_is_vector && !shape.full()) shape.push_back(1);
  if (a_is_vector && shape.size() >= 2 && !shape.full()) {
    shape.push_back(shape.back());
    shape[shape.size() - 2] = 1;
  }
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor plain,
                          HeldTensor::Reshaped(values, shape));
  return BlockwiseValues::Make(plain.ref, DataType::kFloat32, box);
}

absl::Status AddAlphaAndBeta(const FusedProduct& product, Contraction& sums) {
  std::vector<EpilogueStep>& steps = sums.epilogue.steps;
  if (product.alpha == 0) {
    sums.k_end = sums.k_begin;
  } else if (product.alpha != 1) {
    NPUREF_ASSIGN_OR_RETURN(
        const TensorRef alpha,
        TensorRef::Of(
            {.type = DataType::kFloat32,
             .data = reinterpret_cast<const std::byte*>(&product.alpha)}));
    NPUREF_ASSIGN_OR_RETURN(
        const BlockwiseValues values,
        BlockwiseValues::Make(alpha, DataType::kFloat32, sums.box.shape));
    steps.push_back({.kind = EpilogueStep::kMultiply, .values = values});
  }
  if (!product.c) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      BlockwiseValues c,
      Within("c", OutputValues(product, *product.c, sums.box.shape)));
  if (product.beta == 0) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      c, c.Changed([&](float value) { return value * product.beta; }));
  steps.push_back({.kind = EpilogueStep::kAdd, .values = c});
  return absl::OkStatus();
}

absl::Status AddLastStep(const FusedProduct& product, Contraction& sums) {
  if (product.last_step == FusedProduct::LastStep::kNone)
    return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(
      BlockwiseValues third,
      Within("x3", OutputValues(product, *product.third, sums.box.shape)));
  // In float32 it is narrowed as the operands are.
  const auto narrowed = [&](float value) {
    if (product.narrows_to_float16)
      RoundThrough(DataType::kFloat16, {}, 1, &value);
    sums.a.steps.Apply({}, {.rows = 1, .columns = 1}, 1, &value, nullptr);
    return value;
  };
  if (product.third->layout.type() == DataType::kFloat32) {
    NPUREF_ASSIGN_OR_RETURN(third, third.Changed(narrowed));
  }
  std::vector<EpilogueStep>& steps = sums.epilogue.steps;
  if (product.middle_type != DataType::kFloat32)
    steps.push_back({.kind = EpilogueStep::kCast, .type = product.middle_type});
  const bool adds = product.last_step == FusedProduct::LastStep::kAdd;
  steps.push_back({.kind = adds ? EpilogueStep::kAdd : EpilogueStep::kMultiply,
                   .values = third});
  return absl::OkStatus();
}

absl::StatusOr<Derivation> DeriveAlone(const FusedProduct& product) {
  NPUREF_ASSIGN_OR_RETURN(Contraction sums, product.Sums());
  std::vector<TensorRef> stored;
  for (const Factors* factors : {&sums.a, &sums.b})
    stored.push_back(Oriented(std::get<TensorRef>(factors->source),
                              factors->IsTransposed()));
  const Slice box = sums.box;
  return Derivation::OfProducts(std::move(sums), std::move(stored), box,
                                /*names_unit=*/!product.options.unit.empty());
}

}  // namespace

MatMulShapes FusedProduct::Shapes() const {
  MatMulShapes shapes = {.a = a.layout.shape(),
                         .b = b.layout.shape(),
                         .transpose_a = options.transpose_a,
                         .transpose_b = options.transpose_b};
  if (shapes.a.size() == 1) {
    shapes.a.push_back(1);
    shapes.transpose_a = true;
  }
  if (shapes.b.size() == 1) {
    shapes.b.push_back(1);
    shapes.transpose_b = false;
  }
  return shapes;
}

absl::StatusOr<Shape> FusedProduct::ResultShape() const {
  NPUREF_ASSIGN_OR_RETURN(Shape shape, BoxShape(*this));
  if (a.layout.shape().size() == 1) shape.erase(shape.size() - 2);
  if (b.layout.shape().size() == 1) shape.pop_back();
  return shape;
}

absl::StatusOr<Contraction> FusedProduct::Sums() const {
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const Shape box, BoxShape(*this));
  NPUREF_ASSIGN_OR_RETURN(Factors left, OperandOf(*this, /*is_a=*/true));
  NPUREF_ASSIGN_OR_RETURN(Factors right, OperandOf(*this, /*is_a=*/false));
  const int64_t depth = std::get<TensorRef>(left.source).layout.shape().back();
  MatMulOptions own = options;
  if (left.type() != DataType::kFloat32) own.precision.clear();
  NPUREF_ASSIGN_OR_RETURN(Contraction sums,
                          ContractionOf(std::move(left), std::move(right), box,
                                        depth, own, details));
  NPUREF_RETURN_IF_ERROR(AddAlphaAndBeta(*this, sums));
  NPUREF_RETURN_IF_ERROR(AddLastStep(*this, sums));
  return sums;
}

absl::StatusOr<Derivation> FusedProduct::Derive() const {
  NPUREF_ASSIGN_OR_RETURN(Derivation derivation, DeriveAlone(*this));
  const std::optional<MatMulOptions> other_options = WithOtherHf32(options);
  if (!other_options || derivation.input_type() != DataType::kFloat32)
    return derivation;
  FusedProduct other = *this;
  other.options = *other_options;
  NPUREF_ASSIGN_OR_RETURN(derivation.alternatives.emplace_back(),
                          DeriveAlone(other));
  return derivation;
}

std::optional<MatMulOptions> WithOtherHf32(MatMulOptions options) {
  if (options.precision.empty()) return std::nullopt;
  options.precision = options.precision == "hf32" ? "tf32" : "hf32";
  return options;
}

}  // namespace npuref
