#include "npuref/verdict/reference.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "npuref/base/float_mode.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/sharding.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/epilogue.h"
#include "npuref/ops/grid.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/ops/unit.h"
#include "npuref/verdict/sum_error.h"
#include "npuref/verdict/terms.h"

namespace npuref {
namespace {

using enum DataType;

std::span<float> Floats(Tensor& tensor) {
  return {reinterpret_cast<float*>(tensor.bytes().data()),
          tensor.bytes().size() / sizeof(float)};
}

// As float32, in the tensor's origin format.
absl::StatusOr<Tensor> WeightsOf(const TensorRef& tensor, int min_exponent,
                                 float margin) {
  const std::string origin = tensor.layout.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      Layout::Make(kFloat32, tensor.layout.shape(), {origin, origin}));
  NPUREF_ASSIGN_OR_RETURN(Tensor weights, Tensor::Copy(tensor, layout));
  const auto least = static_cast<float>(std::ldexp(1, min_exponent));
  for (float& value : Floats(weights)) value = WeightOf(value, least) * margin;
  return weights;
}

// The same product, of the weights of the factors and the bias.
struct WeightedProduct {
  static absl::StatusOr<WeightedProduct> Make(const Computation& source) {
    WeightedProduct product = {source.kind, source.window};
    bool with_bias = source.options.bias.has_value();
    if (source.kind == Computation::kMatMul) {
      NPUREF_ASSIGN_OR_RETURN(
          const MatMulProblem problem,
          MatMulProblem::Make(source.operands[0], source.operands[1],
                              source.options));
      for (const auto& [operand, precision] :
           {std::pair(&problem.a, problem.arithmetic.a),
            std::pair(&problem.b, problem.arithmetic.b)}) {
        NPUREF_ASSIGN_OR_RETURN(
            Tensor weights,
            Factors(*operand, Slice::All(operand->tensor.layout.shape()),
                    precision.min_exponent));
        product.tensors.push_back(std::move(weights));
      }
      product.depth = problem.depth();
      product.epilogue = problem.epilogue;
      with_bias = problem.start.has_value();
    } else {
      for (const TensorRef& operand : source.operands) {
        // tf32 and hf32 may round a factor up.
        const float margin = source.options.precision.empty() ? 1 : 1 + 0x1p-9F;
        NPUREF_ASSIGN_OR_RETURN(
            Tensor weights,
            WeightsOf(operand, PrecisionOf(operand.layout.type()).min_exponent,
                      margin));
        product.tensors.push_back(std::move(weights));
      }
      const Shape filter =
          LayoutInternals::AsNchw(source.operands[1].layout).shape();
      product.depth = filter[1] * filter[2] * filter[3];
    }
    if (with_bias) {
      NPUREF_ASSIGN_OR_RETURN(Tensor weights,
                              WeightsOf(*source.options.bias, -126, 1));
      product.tensors.push_back(std::move(weights));
    }
    return product;
  }

  void Square() {
    for (Tensor& tensor : tensors) {
      for (float& value : Floats(tensor)) value *= value;
    }
  }

  absl::StatusOr<Tensor> Run(ThreadPool* pool) const {
    Computation computation = {
        kind, {tensors[0].ref(), tensors[1].ref()}, {}, window};
    if (tensors.size() > 2) computation.options.bias = tensors[2].ref();
    return computation.Run(kFloat32, pool);
  }

  Computation::Kind kind;
  Conv2DOptions window;
  std::vector<Tensor> tensors;
  int64_t depth = 0;
  Epilogue epilogue;
};

// For a row of the result: how much the scales magnify the sum's error, and the
// size of a bias that comes after the sum.
void ExpandEpilogue(const Epilogue& epilogue, Shape at,
                    std::vector<float>& gain, std::vector<float>& bias) {
  at.pop_back();
  const int64_t row = at.back();
  at.pop_back();
  std::ranges::fill(gain, 1);
  for (const std::optional<Grid>* scale :
       {&epilogue.scale, &epilogue.token_scale}) {
    if (!*scale) continue;
    (*scale)->Expand(at, row, 0, std::ssize(gain), bias.data());
    for (size_t i = 0; i < gain.size(); ++i) gain[i] *= std::fabs(bias[i]);
  }
  std::ranges::fill(bias, 0);
  if (epilogue.bias)
    epilogue.bias->Expand(at, row, 0, std::ssize(bias), bias.data());
}

// The greatest distance of each output from the true one, as float32.
absl::StatusOr<Tensor> Tolerances(const Computation& computation,
                                  const double* exact, bool worst,
                                  ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(WeightedProduct product,
                          WeightedProduct::Make(computation));
  NPUREF_ASSIGN_OR_RETURN(Tensor weights, product.Run(pool));
  std::optional<Tensor> squares;
  if (!worst) {
    product.Square();
    NPUREF_ASSIGN_OR_RETURN(squares, product.Run(pool));
  }
  const SumError error = SumError::Of(computation, product.depth);
  const double steepest =
      std::max(1.0F, std::fabs(computation.slope.value_or(1)));
  // Where the sum is hidden by what follows it, it may be as large as it can
  // be.
  const bool hidden =
      product.epilogue.bias || computation.options.relu || computation.slope;
  const Shape& shape = weights.layout().shape();
  const std::span<float> values = Floats(weights);
  std::vector<float> gain(shape.back(), 1);
  std::vector<float> bias(shape.back());
  for (int64_t first = 0; first < std::ssize(values); first += shape.back()) {
    if (product.epilogue.NeedsFloat32())
      ExpandEpilogue(product.epilogue, Unravel(first, shape), gain, bias);
    for (int64_t j = 0, i = first; j < shape.back(); ++j, ++i) {
      const double sum = hidden && (exact[i] <= 0 || product.epilogue.bias)
                             ? values[i]
                             : exact[i] / std::max(gain[j], 0x1p-126F);
      const double own =
          worst ? error.Worst(values[i])
                : error.Likely(values[i], Floats(*squares)[i], sum);
      const double late =
          0x1p-21 * std::fabs(bias[j]) * std::max(gain[j], 1.0F);
      values[i] =
          static_cast<float>((own * gain[j] + late) * steepest * (1 + 0x1p-20));
    }
  }
  return weights;
}

}  // namespace

absl::StatusOr<Tensor> Reference::RunWith(const std::string& unit,
                                          DataType type) const {
  Computation plain = computation_;
  if (IsOneOf(plain.options.unit, "h100") &&
      plain.operands[0].layout.type() == kFloat32 &&
      plain.options.precision.empty())
    plain.options.precision = "tf32";
  plain.options.unit = unit;
  plain.options.split_k = 1;
  plain.options.distribution.reset();
  return plain.Run(type, pool_);
}

absl::StatusOr<TensorRef> Reference::Exact() {
  if (!exact_) {
    NPUREF_ASSIGN_OR_RETURN(exact_, RunWith("exact", kFloat64));
  }
  return exact_->ref();
}

absl::StatusOr<TensorRef> Reference::Fp32(DataType type) {
  if (!fp32_.contains(type)) {
    NPUREF_ASSIGN_OR_RETURN(Tensor result, RunWith("fp32", type));
    fp32_.emplace(type, std::move(result));
  }
  return fp32_.at(type).ref();
}

absl::StatusOr<const Reference::Interval*> Reference::Bounds(DataType type,
                                                             bool worst) {
  if (const auto known = bounds_.find({type, worst}); known != bounds_.end())
    return &known->second;
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const TensorRef exact, Exact());
  const auto* middle = reinterpret_cast<const double*>(exact.bytes.data());
  NPUREF_ASSIGN_OR_RETURN(Tensor tolerances,
                          Tolerances(computation_, middle, worst, pool_));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(type, exact.layout.shape()));
  const CastOptions cast = computation_.options.out_cast;
  // The ends go through float32, from which casts are fast. Unless that is the
  // cast itself, they first move outwards by more than it rounds.
  const bool direct =
      type == kFloat32 && cast.rounding == Rounding::kRint && !cast.saturate;
  // The cast keeps the order of values, so it takes the ends to the ends.
  const auto cast_end = [&](double sign) -> absl::StatusOr<Tensor> {
    NPUREF_ASSIGN_OR_RETURN(const Layout floats,
                            Layout::Make(kFloat32, layout.shape()));
    NPUREF_ASSIGN_OR_RETURN(Tensor end, Tensor::Allocate(floats));
    const std::span<float> ends = Floats(end);
    const std::span<float> distances = Floats(tolerances);
    const double margin = direct ? 0 : 0x1p-23;
    for (size_t i = 0; i < ends.size(); ++i)
      ends[i] = static_cast<float>(
          middle[i] + sign * (distances[i] +
                              margin * (std::fabs(middle[i]) + distances[i])));
    if (direct) return end;
    return Tensor::Copy(end.ref(), layout, cast, pool_);
  };
  NPUREF_ASSIGN_OR_RETURN(Tensor low, cast_end(-1));
  NPUREF_ASSIGN_OR_RETURN(Tensor high, cast_end(1));
  return &bounds_
              .emplace(std::pair(type, worst),
                       Interval{std::move(low), std::move(high)})
              .first->second;
}

}  // namespace npuref
