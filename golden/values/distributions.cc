#include "npuref/golden/values/distributions.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/values/portable_math.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// The place of the 1 in a tracer line: 0, the powers of two, the last place,
// and then three and five times the powers of two.
int64_t TracedPlace(int64_t tracer, int64_t length) {
  if (tracer == 0) return 0;
  for (const int64_t first : {int64_t{1}, length - 1, int64_t{3}, int64_t{5}}) {
    for (int64_t place = first; place > 0 && place < length; place *= 2) {
      if (--tracer == 0) return place;
    }
  }
  return tracer % length;
}

// An element of a tracer line, or none in another line. Of few lines all are
// tracers, and otherwise every third of the first 120.
std::optional<double> Traced(int64_t line, int64_t lines, int64_t place,
                             int64_t length) {
  constexpr int64_t kMostTracers = 40;
  const bool is_mixed = lines >= kMostTracers;
  if (is_mixed && (line % 3 != 2 || line / 3 >= kMostTracers))
    return std::nullopt;
  return place == TracedPlace(is_mixed ? line / 3 : line, length) ? 1 : 0;
}

using enum ValueKind;

// The random numbers of one element: SplitMix64 (Steele et al., 2014).
class Stream {
 public:
  Stream(uint64_t key, int64_t index) : state_(Mix(key + kGamma * index)) {}

  // In (0, 1).
  double Unit() {
    return (static_cast<double>(Mix(state_ += kGamma) >> 12) + 0.5) * 0x1p-52;
  }
  double Sign() { return Unit() < 0.5 ? -1 : 1; }

  // By Marsaglia's polar method.
  double Normal() {
    while (true) {
      const double u = 2 * Unit() - 1;
      const double v = 2 * Unit() - 1;
      if (const double s = u * u + v * v; s < 1)
        return u * std::sqrt(-2 * PortableLog(s) / s);
    }
  }

  // The logarithm of a gamma variate, by Marsaglia and Tsang's method.
  double LogGamma(double shape) {
    if (shape < 1) {
      const double larger = LogGamma(shape + 1);
      return larger + PortableLog(Unit()) / shape;
    }
    const double d = shape - 1.0 / 3;
    while (true) {
      const double x = Normal();
      const double root = 1 + x / std::sqrt(9 * d);
      const double v = root * root * root;
      if (root > 0 &&
          PortableLog(Unit()) < x * x / 2 + d * (1 - v + PortableLog(v)))
        return PortableLog(d * v);
    }
  }

 private:
  static constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;

  static uint64_t Mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  uint64_t state_;
};

class Drawer {
 public:
  Drawer(const Draw& draw, Range range, DataType type)
      : draw_(draw),
        a_(range.low),
        b_(range.high),

        columns_(draw.shape.empty() ? 1 : draw.shape.back()),
        rows_(draw.shape.size() < 2 ? 1 : draw.shape[draw.shape.size() - 2]) {
    for (int64_t i = 0; draw.kind == kSoftmax && i < ElementCount(draw.shape);
         ++i)
      total_ += PortableExp(Uniform(i) - b_);
    const double most = RoundedTo(type, INFINITY, {.saturate = true});
    specials_ = {0, most, RoundedTo(type, -INFINITY, {.saturate = true}), 1,
                 -1};
    if (!IsFloat(type)) return;
    least_normal_ = std::ldexp(
        1, type == DataType::kHiFloat8 ? -15 : EncodingOf(type).min_exponent());
    specials_.insert(specials_.end(), {-0.0, INFINITY, -INFINITY, NAN,
                                       least_normal_, Spacing(type, 0)});
  }

  double At(int64_t index) const {
    return draw_.kind < kSubnormal ? Variate(index) : EdgeValue(index);
  }

 private:
  double Uniform(int64_t index) const {
    return a_ + (b_ - a_) * Stream(draw_.key, index).Unit();
  }

  double Variate(int64_t index) const {
    Stream stream(draw_.key, index);
    switch (draw_.kind) {
      case kNormal:
        return a_ + b_ * stream.Normal();
      case kLaplace: {
        const double sign = stream.Sign();
        return a_ + b_ * sign * PortableLog(stream.Unit());
      }
      case kBeta: {
        const double first = stream.LogGamma(a_);
        return 1 / (1 + PortableExp(stream.LogGamma(b_) - first));
      }
      case kTriangular: {
        const double mode = Stream(draw_.key, -1).Unit();
        const double u = stream.Unit();
        return a_ + (b_ - a_) * (u < mode
                                     ? std::sqrt(u * mode)
                                     : 1 - std::sqrt((1 - u) * (1 - mode)));
      }
      case kRelu:
        return std::max(Uniform(index), 0.0);
      case kSigmoid:
        return 1 / (1 + PortableExp(-Uniform(index)));
      case kTanh:
        return 1 - 2 / (1 + PortableExp(2 * Uniform(index)));
      case kSoftmax:
        return PortableExp(Uniform(index) - b_) / total_;
      default:
        return Uniform(index);
    }
  }

  double EdgeValue(int64_t index) const {
    Stream stream(~draw_.key, index);
    const int64_t column = index % columns_;
    const int64_t row = index / columns_ % rows_;
    const auto on_edge = [](int64_t i, int64_t extent) {
      return extent > 1 && (i % 16 == 0 || i % 16 == 15 || i == extent - 1);
    };
    switch (draw_.kind) {
      case kSubnormal: {
        const double sign = stream.Sign();
        return sign * 1.25 * least_normal_ * stream.Unit();
      }
      case kSpecial:
        // So rare that most sums over a row or a column stay finite.
        if (stream.Unit() *
                static_cast<double>(std::max({rows_, columns_, int64_t{2}})) >
            0.5)
          return Uniform(index);
        return specials_[static_cast<size_t>(
            stream.Unit() * static_cast<double>(specials_.size()))];
      case kTileEdges:
        return on_edge(row, rows_) || on_edge(column, columns_) ||
                       rows_ * columns_ == 1
                   ? Uniform(index)
                   : 0;
      case kTracerRows:
        return Traced(row, rows_, column, columns_).value_or(Uniform(index));
      case kTracerColumns:
        return Traced(column, columns_, row, rows_).value_or(Uniform(index));
      default: {
        const double shared = Uniform(index - column % 2 - row % 2 * columns_);
        return draw_.kind == kPaired || (row + column) % 2 == 0
                   ? shared
                   : -shared * (1 + stream.Unit() / 64);
      }
    }
  }

  const Draw& draw_;
  const double a_;
  const double b_;
  const int64_t columns_;
  const int64_t rows_;
  double total_ = 0;
  double least_normal_ = 0;
  std::vector<double> specials_;
};

absl::StatusOr<Range> CheckedRange(const Draw& draw, DataType type) {
  if (Info(type).kind == TypeKind::kOpaque ||
      (draw.kind == kSubnormal &&
       (!IsFloat(type) || type == DataType::kFloat8E8M0)))
    return Invalid(Name(type), " has no such values");
  const bool spread = draw.kind == kNormal || draw.kind == kLaplace;
  const double reach =
      IsFloat(type) ? 1 : std::min(RoundedTo(type, 127), 127.0);
  const Range range =
      draw.range.value_or(draw.kind == kBeta ? Range{2, 2}
                          : spread ? Range{0, IsFloat(type) ? 1 : reach / 4}
                                   : Range{-reach, reach});
  const std::string text =
      absl::StrCat("range [", range.low, ", ", range.high, "]");
  if (!(std::fabs(range.low) < 1e300 && std::fabs(range.high) < 1e300))
    return Invalid(text, " is too wide");
  if (draw.kind == kBeta && !(std::min(range.low, range.high) >= 1e-9 &&
                              std::max(range.low, range.high) <= 1e9))
    return Invalid(text, ": beta's parameters must be from 1e-9 to 1e9");
  if (spread ? range.high < 0 : draw.kind != kBeta && range.high < range.low)
    return Invalid(text, spread ? " has a negative spread" : " is empty");
  return range;
}

// As msopst draws them: the real parts, with no imaginary ones.
absl::StatusOr<Tensor> DrawnComplex(const Layout& layout, const Draw& draw,
                                    const Shape& offset, ThreadPool* pool) {
  const DataType part = layout.type() == DataType::kComplex64
                            ? DataType::kFloat32
                            : DataType::kFloat64;
  NPUREF_ASSIGN_OR_RETURN(const Layout of_reals,
                          Layout::Make(part, layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(const Tensor reals,
                          DrawnTensor(of_reals, draw, offset, pool));
  NPUREF_ASSIGN_OR_RETURN(const Layout of_pairs,
                          Layout::Make(layout.type(), layout.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor pairs, Tensor::Allocate(of_pairs));
  std::ranges::fill(pairs.bytes(), std::byte{0});
  const int64_t size = ByteSize(part, 1);
  for (int64_t at = 0; at < std::ssize(reals.bytes()); at += size)
    std::copy_n(&reals.bytes()[at], size, &pairs.bytes()[2 * at]);
  return Tensor::Copy(pairs.ref(), layout, {}, pool);
}

}  // namespace

absl::StatusOr<ValueKind> ParseValueKind(std::string_view text) {
  constexpr std::string_view kNames[] = {
      "uniform",     "real",          "normal",  "laplace",    "beta",
      "triangular",  "relu",          "sigmoid", "tanh",       "softmax",
      "subnormal",   "special",       "paired",  "cancelling", "tile_edges",
      "tracer_rows", "tracer_columns"};
  return ParseChoice<ValueKind>("distribution", text, kNames);
}

absl::StatusOr<Tensor> DrawnTensor(const Layout& layout, const Draw& draw,
                                   const Shape& offset, ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  const DataType type = layout.type();
  if (type == DataType::kComplex64 || type == DataType::kComplex128)
    return DrawnComplex(layout, draw, offset, pool);
  const Shape& shape = layout.shape();
  NPUREF_ASSIGN_OR_RETURN(const Range range, CheckedRange(draw, type));
  const int64_t count = ElementCount(shape);
  if (count == 0) return Tensor::Allocate(layout);
  // A 4-bit type takes a byte for each value until it is laid out.
  const DataType held = Bits(type) > 4  ? type
                        : IsFloat(type) ? DataType::kFloat64
                                        : DataType::kInt8;
  NPUREF_ASSIGN_OR_RETURN(const Layout plain_layout, Layout::Make(held, shape));
  NPUREF_ASSIGN_OR_RETURN(Tensor plain, Tensor::Allocate(plain_layout));
  const Drawer drawer(draw, range, type);
  const int64_t origin = Ravel(offset, draw.shape);
  ParallelFor(
      pool, CeilDiv(count, kNumberChunk), [&](int64_t task, int /*worker*/) {
        const DefaultFloatMode worker_mode;
        const int64_t first = task * kNumberChunk;
        const int64_t size = std::min(kNumberChunk, count - first);
        double values[kNumberChunk];
        for (int64_t i = 0; i < size; ++i) {
          values[i] = drawer.At(
              shape == draw.shape
                  ? first + i
                  : origin + Ravel(Unravel(first + i, shape), draw.shape));
          if (IsInteger(type) && Bits(type) == 4) {
            const double lowest = type == DataType::kUint4 ? 0 : -8;
            values[i] = std::clamp(values[i], lowest, lowest + 15);
          }
        }
        CastElements({DataType::kFloat64,
                      held,
                      {IsFloat(type) ? Rounding::kRint : Rounding::kTrunc}},
                     reinterpret_cast<std::byte*>(values), size,
                     plain.bytes().data() + ByteSize(held, first));
      });
  if (held == type && layout.storage() == plain_layout.storage()) return plain;
  return Tensor::Copy(plain.ref(), layout, {}, pool);
}

}  // namespace npuref
