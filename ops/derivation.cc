#include "npuref/ops/derivation.h"

#include <cstddef>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/views.h"
#include "npuref/ops/elementwise.h"
#include "npuref/ops/gemm/blockwise_values.h"
#include "npuref/ops/gemm/epilogue.h"

namespace npuref {
namespace {

// An addend as a convolution's matrices have it.
absl::StatusOr<BlockwiseValues> PixelValues(const TensorRef& addend,
                                            const Slice& box,
                                            const Contraction& sums) {
  constexpr DataType kFloat32 = DataType::kFloat32;
  Slice part = Slice::All(addend.layout.shape());
  const int missing_axes = box.shape.size() - part.shape.size();
  for (int axis = 0; axis < part.shape.size(); ++axis) {
    if (part.shape[axis] == 1) continue;
    part.offset[axis] = box.offset[missing_axes + axis];
    part.shape[axis] = box.shape[missing_axes + axis];
  }
  NPUREF_ASSIGN_OR_RETURN(const TensorRef window, Window(addend, part));
  // Adding a zero broadcasts it.
  const std::byte zero_bytes[8] = {};
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef zero,
      TensorRef::Of({.type = addend.layout.type(), .data = zero_bytes}));
  NPUREF_ASSIGN_OR_RETURN(const Layout whole,
                          Layout::Make(kFloat32, box.shape));
  NPUREF_ASSIGN_OR_RETURN(const Tensor spread, Add(window, zero, whole, {}));
  NPUREF_ASSIGN_OR_RETURN(const Tensor by_pixel,
                          ToPlain({.layout = Permuted(whole, sums.pixels->axes),
                                   .bytes = spread.bytes()},
                                  kFloat32));
  NPUREF_ASSIGN_OR_RETURN(const Layout matrices, sums.MatricesLayout(kFloat32));
  return BlockwiseValues::Make({.layout = matrices, .bytes = by_pixel.bytes()},
                               kFloat32, sums.box.shape);
}

}  // namespace

absl::StatusOr<Slice> OutputPart::BoxIn(const Shape& result) const {
  if (offset.empty() && shape == result) return Slice::All(result);
  NPUREF_ASSIGN_OR_RETURN(const Layout whole,
                          Layout::Make(DataType::kUint8, result));
  if (!offset.empty() && whole.Slice(offset, shape).ok())
    return Slice{.offset = offset, .shape = shape};
  return Invalid("the golden's shape is ", ToString(shape),
                 ", but its inputs give ", ToString(result));
}

Derivation Derivation::OfProducts(Contraction sums,
                                  std::vector<TensorRef> operands,
                                  const Slice& box, bool names_unit) {
  const CastOptions cast = sums.out_cast;
  return {.products = std::move(sums),
          .operands = std::move(operands),
          .box = box,
          .cast = cast,
          .names_unit = names_unit};
}

void Derivation::CastOnTheWay() {
  const DataType type = std::exchange(products->out_type, DataType::kFloat32);
  if (IsFloat(type) && Bits(type) < 32) {
    products->epilogue.steps.push_back({.kind = EpilogueStep::kCast,
                                        .type = type,
                                        .cast = products->out_cast});
  }
}

absl::Status Derivation::ThenAdd(const TensorRef& addend, const Shape& result) {
  CastOnTheWay();
  NPUREF_ASSIGN_OR_RETURN(
      const BlockwiseValues values,
      products->pixels
          ? PixelValues(addend, box, *products)
          : BlockwiseValues::Make(addend, DataType::kFloat32, result));
  products->epilogue.steps.push_back(
      {.kind = EpilogueStep::kAdd, .values = values});
  return absl::OkStatus();
}

void Derivation::ThenLeakyRelu(float slope) {
  CastOnTheWay();
  products->epilogue.steps.push_back(
      {.kind = EpilogueStep::kLeakyRelu, .slope = slope});
}

void Derivation::ThenCast(DataType type, CastOptions options) {
  CastOnTheWay();
  products->out_type = type;
  products->out_cast = cast = options;
}

}  // namespace npuref
