#include "npuref/benchmarks/verdict_trials.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/text.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/verdict/computation_derivation.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/residual/residual.h"

namespace npuref {
namespace {

using enum DataType;

constexpr std::string_view kDistributions[] = {
    "uniform",    "real",    "normal",  "laplace",    "beta",
    "triangular", "relu",    "sigmoid", "tanh",       "softmax",
    "subnormal",  "special", "paired",  "cancelling", "tile_edges"};

// Changes that make a matrix hard for a statistical rule. Its rows are lines,
// and its columns are k.
enum class Twist : uint8_t {
  kNone,
  kOneSign,
  kOutlierChannels,
  kUnequalLines,
  kZeroLines,
  kRepeatedLines,
  kConstant,
  kNearlyConstant,
  kLowRank,
  kSortedSigns,
  kSomeLinesOfOneSign,
  kSparse,
  kSmallIntegers,
  kFadingK,
  kInfinity,
  kCount
};

std::span<float> FloatsOf(Tensor& tensor) {
  return {reinterpret_cast<float*>(tensor.bytes().data()),
          tensor.bytes().size() / sizeof(float)};
}

class TrialDrawer {
 public:
  TrialDrawer(uint64_t seed, int64_t most_products) : engine_(seed) {
    m_ = Extent(300);
    n_ = Extent(300);
    // Drawing a factor costs as much as some dozens of products.
    const int64_t cost = m_ * n_ + 32 * (m_ + n_);
    k_ = Extent(std::clamp<int64_t>(most_products / cost, 1, 32768));
  }

  CorrectTrial Draw() && {
    const auto [form, draw] =
        Pick<std::pair<std::string_view, void (TrialDrawer::*)()>>(
            {{"floats", &TrialDrawer::Floats},
             {"floats", &TrialDrawer::Floats},
             {"floats", &TrialDrawer::Floats},
             {"over ranks", &TrialDrawer::OverRanks},
             {"over ranks", &TrialDrawer::OverRanks},
             {"scaled int8", &TrialDrawer::ScaledIntegers},
             {"integer weights", &TrialDrawer::IntegerWeights},
             {"MX and block scales", &TrialDrawer::BlockScales},
             {"Conv2D", &TrialDrawer::Convolution}});
    trial_.form = form;
    (this->*draw)();
    Note(m_, " x ", k_, " x ", n_, " into ",
         Name(trial_.tensors.back().layout().type()));
    return std::move(trial_);
  }

 private:
  int64_t Below(int64_t count) {
    return static_cast<int64_t>(engine_() % count);
  }
  bool OneIn(int count) { return Below(count) == 0; }
  float Fraction() { return static_cast<float>(Below(1 << 24)) * 0x1p-24F; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }
  // Half are near the top, and the others even on a logarithmic scale.
  int64_t Extent(int64_t most) {
    if (OneIn(2)) return most - Below(CeilDiv(3 * most, 4));
    return std::llround(std::pow(static_cast<double>(most), Fraction()));
  }
  template <typename... Pieces>
  void Note(const Pieces&... pieces) {
    absl::StrAppend(&trial_.description, pieces..., "; ");
  }
  TensorRef Keep(absl::StatusOr<Tensor> tensor) {
    return trial_.tensors.emplace_back(std::move(tensor).value()).ref();
  }
  TensorRef Uniform(DataType type, const Shape& shape,
                    std::optional<Range> range = {}) {
    return Keep(
        RandomTensor(*Layout::Make(type, shape), engine_(), range, nullptr));
  }

  void Apply(Twist twist, std::span<float> values, int64_t depth) {
    const int64_t lines = std::ssize(values) / depth;
    const std::vector<float> original(values.begin(), values.end());
    std::vector<float> of_line(lines);
    std::vector<float> of_k(depth);
    std::ranges::generate(of_line, [&] { return Fraction(); });
    std::ranges::generate(of_k, [&] { return Fraction(); });
    const int64_t few = 1 + Below(4);
    const float constant = 0.1F + Fraction();
    const auto twisted = [&](int64_t line, int64_t k, float value) -> float {
      const float size = std::fabs(value);
      switch (twist) {
        case Twist::kOneSign:
          return size;
        case Twist::kOutlierChannels:
          return of_k[k] < 0.01F ? 20 * (few > 2 ? 2 + value : value) : value;
        case Twist::kUnequalLines:
          return value * std::exp2(8 * of_line[line] - 4);
        case Twist::kZeroLines:
          return of_line[line / few / few] < 0.6F ? 0 : value;
        case Twist::kRepeatedLines:
          return original[(few > 2 ? line / 16 : line % few) * depth + k];
        case Twist::kConstant:
          return constant;
        case Twist::kNearlyConstant:
          return constant + std::ldexp(value, -3 * static_cast<int>(few));
        case Twist::kLowRank:
          return of_line[line] * original[k] +
                 (few > 2 ? of_k[k] * original[line * depth] : 0);
        case Twist::kSortedSigns:
          return k * 2 * few / depth % 2 == 0 ? size : -size;
        case Twist::kSomeLinesOfOneSign:
          return of_line[line / 16] < constant - 0.1F ? size : value;
        case Twist::kSparse:
          return OneIn(16) ? value : 0;
        case Twist::kSmallIntegers:
          return std::round(2 * value);
        case Twist::kFadingK:
          return value * std::exp2(-4.0F * static_cast<float>(few * k) /
                                   static_cast<float>(depth));
        default:
          return value;
      }
    };
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = twisted(i / depth, i % depth, original[i]);
    if (twist == Twist::kInfinity) values[Below(std::ssize(values))] = INFINITY;
  }

  // Lines of `shape.back()` factors each.
  TensorRef Factors(DataType type, const Shape& shape) {
    const std::string_view name =
        kDistributions[Below(std::size(kDistributions))];
    const ValueKind kind = ParseValueKind(name).value();
    const auto twist =
        OneIn(3) ? Twist::kNone : Twist(Below(static_cast<int>(Twist::kCount)));
    Note(Name(type), " ", name, " with twist ", static_cast<int>(twist));
    const Layout layout = *Layout::Make(type, shape);
    const Tensor drawn =
        kind == ValueKind::kUniform
            ? RandomTensor(layout, engine_(), {}, nullptr).value()
            : DrawnTensor(layout,
                          {.kind = kind, .key = engine_(), .shape = shape},
                          Shape(shape.size(), 0), nullptr)
                  .value();
    Tensor values = ToPlain(drawn.ref(), kFloat32).value();
    Apply(twist, FloatsOf(values), shape.back());
    return Keep(Tensor::Copy(values.ref(), layout,
                             {.saturate = twist != Twist::kInfinity &&
                                          kind != ValueKind::kSpecial}));
  }

  // A unit that the rule's assumptions allow for such factors.
  std::string Unit(DataType type) {
    const int width = Bits(type) <= 8 ? 13 : 23;
    const std::string fused = absl::StrCat(
        "block=", Pick({8, 16, 32}), ",align=", width + Pick({0, 0, 1, 2}),
        ",result=", width, ",round=", Pick({"trunc", "trunc", "rint"}));
    const bool has_h100 = Bits(type) == 16;
    const auto unit = Pick<std::string>(
        {"fp32", "exact", has_h100 ? "h100" : fused, fused, fused});
    Note(unit);
    return unit;
  }

  DataType FloatType() {
    return Pick({kFloat16, kFloat16, kBFloat16, kBFloat16, kFloat32,
                 kFloat8E4M3Fn, kFloat8E5M2, kFloat4E1M2, kFloat4E2M1});
  }

  // With B stored as [N, K].
  MatMulOptions CommonOptions() {
    MatMulOptions options = {
        .transpose_b = true,
        .relu = OneIn(6),
        .out_type = Pick({kFloat32, kFloat32, kBFloat16, kBFloat16, kFloat16}),
        .out_cast = {.rounding =
                         OneIn(8) ? Rounding::kTrunc : Rounding::kRint}};
    if (OneIn(3)) {
      const double size = Pick({1, 1, 100});
      options.bias = Uniform(kFloat32, {n_}, Range{-size, size});
    }
    Note(options.relu ? "relu" : "", options.bias ? " bias" : "");
    return options;
  }

  TensorRef WithKInOrder(const TensorRef& lines,
                         const std::vector<int64_t>& order) {
    Tensor from = ToPlain(lines, kFloat32).value();
    Tensor to = ToPlain(lines, kFloat32).value();
    const std::span<float> source = FloatsOf(from);
    for (int64_t i = 0; i < std::ssize(source); ++i)
      FloatsOf(to)[i] = source[i - i % k_ + order[i % k_]];
    return Keep(ToPlain(to.ref(), lines.layout.type()));
  }

  void Floats() {
    const DataType type = FloatType();
    Shape a_shape = {m_, k_};
    if (m_ % 4 == 0 && OneIn(2)) a_shape = {4, m_ / 4, k_};
    TensorRef a = Factors(type, a_shape);
    TensorRef b = Factors(type, {n_, k_});
    MatMulOptions options = CommonOptions();
    trial_.computation = Computation::OfMatMul(a, b, options);
    if (OneIn(2)) {
      std::vector<int64_t> order(k_);
      std::iota(order.rbegin(), order.rend(), 0);
      const bool is_shuffled = OneIn(2);
      for (int64_t k = 1; is_shuffled && k < k_; ++k)
        std::swap(order[k], order[Below(k + 1)]);
      Note(is_shuffled ? "shuffled" : "backwards");
      a = WithKInOrder(a, order);
      b = WithKInOrder(b, order);
    }
    options.unit = Unit(type);
    options.split_k = std::min(k_, Pick<int64_t>({1, 1, 3, 16}));
    Keep(MatMul(a, b, options));
  }

  void OverRanks() {
    const DataType type = FloatType();
    const auto ranks = Pick<int64_t>({2, 2, 4, 8, 8, 16, 64});
    k_ = RoundUp(k_, ranks);
    const TensorRef a = Factors(type, {m_, k_});
    const TensorRef b = Factors(type, {n_, k_});
    MatMulOptions options = CommonOptions();
    options.distribution = Distribution{.strategy = {{1, ranks}, {1, ranks}}};
    options.reduction.type = Pick({kBFloat16, kBFloat16, kFloat16, kFloat32});
    trial_.computation = Computation::OfMatMul(a, b, options);
    options.unit = Unit(type);
    options.reduction.order = Reduction::Order(Below(3));
    Note(ranks, " ranks in ", Name(*options.reduction.type));
    Keep(MatMul(a, b, options));
  }

  // The device multiplies its two scales first, or works in float64.
  void ScaledIntegers() {
    const TensorRef a = Uniform(kInt8, {m_, k_});
    const TensorRef b = Uniform(Pick({kInt8, kInt4}), {n_, k_},
                                Range{OneIn(4) ? 0.0 : -8.0, 7});
    const TensorRef scale = Uniform(kFloat32, {n_}, Range{1e-3, 1e-2});
    const TensorRef token = Uniform(kFloat32, {m_}, Range{1e-3, 1});
    const TensorRef bias = Uniform(kFloat32, {n_});
    const DataType type = Pick({kFloat32, kFloat16, kBFloat16, kInt8});
    trial_.computation =
        Computation::OfMatMul(a, b,
                              {.bias = bias,
                               .transpose_b = true,
                               .scales = {.scale = scale, .token_scale = token},
                               .out_type = type});
    Tensor result =
        MatMul(a, b, {.transpose_b = true, .out_type = kFloat64}).value();
    auto* values = reinterpret_cast<double*>(result.bytes().data());
    const bool in_float64 = OneIn(3);
    for (int64_t i = 0; i < m_ * n_; ++i) {
      const double scales = ElementNumber(kFloat32, scale.bytes, i % n_) *
                            ElementNumber(kFloat32, token.bytes, i / n_);
      const double addend = ElementNumber(kFloat32, bias.bytes, i % n_);
      const float narrow =
          static_cast<float>(values[i]) * static_cast<float>(scales) +
          static_cast<float>(addend);
      values[i] = in_float64 ? values[i] * scales + addend : narrow;
    }
    Keep(Tensor::Copy(result.ref(), *Layout::Make(type, {m_, n_}),
                      {.saturate = type == kInt8}));
  }

  // The device dequantises to 16 bits, or scales the finished sums.
  void IntegerWeights() {
    const DataType type = Pick({kFloat16, kBFloat16});
    const TensorRef a = Factors(type, {m_, k_});
    const TensorRef b = Uniform(Pick({kInt8, kInt4}), {n_, k_});
    MatMulOptions options = CommonOptions();
    options.scales.b_scale = Uniform(type, {n_}, Range{1e-3, 1e-2});
    const bool scales_last = OneIn(2);
    if (!scales_last && OneIn(2))
      options.scales.b_offset = Uniform(type, {n_}, Range{-8, 8});
    trial_.computation = Computation::OfMatMul(a, b, options);
    options.unit = Unit(type);
    if (!scales_last) return void(Keep(MatMul(a, b, options)));
    Note("scales last");
    options.scales = {.scale = options.scales.b_scale,
                      .token_scale = Uniform(kFloat32, {m_}, Range{1, 1})};
    Keep(MatMul(a, Keep(ToPlain(b, type)), options));
  }

  void BlockScales() {
    const DataType type = Pick({kFloat8E4M3Fn, kFloat8E5M2, kFloat4E2M1});
    const bool is_mx = OneIn(2);
    const int64_t blocks = CeilDiv(k_, is_mx ? 32 : 128);
    const TensorRef a = Factors(type, {m_, k_});
    const TensorRef b = Factors(type, {n_, k_});
    MatMulOptions options = CommonOptions();
    const DataType scale_type = is_mx ? kFloat8E8M0 : kFloat32;
    options.scales.a_scale = Uniform(scale_type, {m_, blocks}, Range{0.01, 4});
    options.scales.b_scale = Uniform(scale_type, {n_, blocks}, Range{0.01, 4});
    trial_.computation = Computation::OfMatMul(a, b, options);
    Note(is_mx ? "MX" : "block scales");
    options.unit = Unit(type);
    Keep(MatMul(a, b, options));
  }

  void Convolution() {
    const DataType type = Pick({kFloat16, kBFloat16, kFloat32, kFloat8E4M3Fn});
    const auto side = Pick<int64_t>({1, 3});
    const auto groups = Pick<int64_t>({1, 1, 2});
    const int64_t channels = CeilDiv(k_, side * side);
    const auto image = static_cast<int64_t>(std::sqrt(m_));
    n_ = RoundUp(n_, groups);
    const auto reshaped = [&](const TensorRef& lines, const Shape& shape) {
      return TensorRef{*Layout::Make(type, shape, {"NHWC", "NHWC"}),
                       lines.bytes};
    };
    const TensorRef x =
        reshaped(Factors(type, {image * image, channels * groups}),
                 {1, image, image, channels * groups});
    const TensorRef filter =
        reshaped(Factors(type, {n_, side * side * channels}),
                 {n_, side, side, channels});
    Conv2DOptions options = {.pads = Shape(4, side / 2),
                             .groups = groups,
                             .out_type = Pick({kFloat32, kFloat16, kBFloat16})};
    if (OneIn(2)) options.bias = Uniform(kFloat32, {n_});
    trial_.computation = Computation::OfConv2D(x, filter, options);
    options.unit = Unit(type);
    Keep(Conv2D(x, filter, options));
  }

  std::mt19937_64 engine_;
  int64_t m_;
  int64_t k_;
  int64_t n_;
  CorrectTrial trial_ = {};
};

}  // namespace

CorrectTrial CorrectTrial::Draw(uint64_t seed, int64_t most_products) {
  return TrialDrawer(seed, most_products).Draw();
}

std::optional<bool> RulePasses(const std::string& rule,
                               const Computation& computation,
                               const TensorRef& actual, std::string& why) {
  const Layout& layout = actual.layout;
  const Derivation derivation =
      DerivationOf(computation,
                   {.type = layout.type(), .shape = layout.shape()})
          .value();
  if (rule == "residual") {
    const ResidualFindings findings =
        JudgeResidual(*derivation.products, actual, nullptr, nullptr).value();
    const auto outside = std::ranges::count(findings.outside, 1);
    why = findings.pattern;
    if (outside > 0) {
      const int64_t first =
          std::ranges::find(findings.outside, 1) - findings.outside.begin();
      why = absl::StrCat(outside, " elements, the first of which is number ",
                         first, ", ",
                         ElementValue(layout.type(), actual.bytes, first));
    }
    return why.empty();
  }
  const Tensor golden = computation.Run(layout.type()).value();
  const absl::StatusOr<Findings> findings =
      Judge({.golden = {layout, golden.bytes()},
             .rule = Rule::Parse(rule).value(),
             .derivation = &derivation},
            actual.bytes, /*with_metrics=*/false, nullptr);
  if (!findings.ok()) return std::nullopt;
  why = absl::StrCat(findings->comparison.mismatches, " elements");
  return findings->comparison.passed;
}

}  // namespace npuref
