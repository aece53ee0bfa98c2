#include "npuref/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {
namespace {

// The index into `of` of the element that broadcasts to `at`.
int64_t IndexIn(const Shape& of, const Shape& at) {
  int64_t index = 0;
  for (int axis = 0; axis < of.size(); ++axis)
    index = index * of[axis] + at[at.size() - of.size() + axis] % of[axis];
  return index;
}

template <typename T, typename Op>
absl::StatusOr<Tensor> Map(const TensorRef& a, const TensorRef& b,
                           const Layout& out, CastOptions options,
                           const Op& op) {
  constexpr DataType kType =
      std::is_floating_point_v<T> ? DataType::kFloat64 : DataType::kInt64;
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(const Tensor left, ToPlain(a, kType));
  NPUREF_ASSIGN_OR_RETURN(const Tensor right, ToPlain(b, kType));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(kType, out.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(layout));
  const auto row_length = [](const Shape& shape) {
    return shape.empty() ? 1 : shape.back();
  };
  const int64_t length = row_length(out.shape());
  const int64_t x_step = row_length(a.layout.shape()) == 1 ? 0 : 1;
  const int64_t y_step = row_length(b.layout.shape()) == 1 ? 0 : 1;
  for (int64_t first = 0; first < ElementCount(out.shape()); first += length) {
    LeaveIfStopped();
    const Shape at = Unravel(first, out.shape());
    const T* x = reinterpret_cast<const T*>(left.bytes().data()) +
                 IndexIn(a.layout.shape(), at);
    const T* y = reinterpret_cast<const T*>(right.bytes().data()) +
                 IndexIn(b.layout.shape(), at);
    T* row = reinterpret_cast<T*>(result.bytes().data()) + first;
    for (int64_t i = 0; i < length; ++i) {
      row[i] = op(x[i * x_step], y[i * y_step]);
      if constexpr (std::is_floating_point_v<T>)
        row[i] = std::isnan(row[i]) ? NAN : row[i];
    }
  }
  return Tensor::Copy(result.ref(), out, options);
}

// Applies `op` to each element and a constant.
template <typename T, typename Op>
absl::StatusOr<Tensor> MapWith(const TensorRef& x, double constant,
                               const Layout& out, CastOptions options,
                               const Op& op) {
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef scalar,
      TensorRef::Of(
          {DataType::kFloat64, {}, reinterpret_cast<std::byte*>(&constant)}));
  return Map<T>(x, scalar, out, options, op);
}

}  // namespace

absl::StatusOr<Shape> BroadcastShape(const Shape& a, const Shape& b) {
  Shape shape = a.size() > b.size() ? a : b;
  for (int back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t x = a[a.size() - back];
    const int64_t y = b[b.size() - back];
    if (x != y && x != 1 && y != 1)
      return Invalid("shapes ", ToString(a), " and ", ToString(b),
                     " do not broadcast");
    shape[shape.size() - back] = x == 1 ? y : x;
  }
  return shape;
}

absl::StatusOr<Tensor> Add(const TensorRef& a, const TensorRef& b,
                           const Layout& out, CastOptions options) {
  const DataType type = a.layout.type();
  if (type != b.layout.type())
    return Invalid("cannot add ", Name(type), " and ", Name(b.layout.type()));
  if (IsFloat(type))
    return Map<double>(a, b, out, options,
                       [](double x, double y) { return x + y; });
  return Map<uint64_t>(a, b, out, options,
                       [](uint64_t x, uint64_t y) { return x + y; });
}

absl::StatusOr<Tensor> LeakyRelu(const TensorRef& x, float slope,
                                 const Layout& out, CastOptions options) {
  const DataType type = x.layout.type();
  if (IsFloat(type)) {
    return MapWith<double>(x, slope, out, options, [](double v, double s) {
      return v <= 0 ? (s == 0 ? 0 : v * s) : v;
    });
  }
  if (slope != 0 || Info(type).kind != TypeKind::kSigned)
    return Invalid("it is not for ", Name(type));
  return MapWith<int64_t>(x, 0, out, options, [](int64_t v, int64_t zero) {
    return std::max(v, zero);
  });
}

absl::StatusOr<Tensor> Divide(const TensorRef& x, double divisor,
                              const Layout& out) {
  if (!IsFloat(x.layout.type()))
    return Invalid("cannot average ", Name(x.layout.type()));
  return MapWith<double>(x, divisor, out, {},
                         [](double v, double d) { return v / d; });
}

}  // namespace npuref
