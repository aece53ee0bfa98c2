// The sum has terms too few, too many or spoilt.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/diagnosis/evidence.h"
#include "npuref/diagnosis/hypotheses.h"
#include "npuref/layout/tensor.h"
#include "npuref/layout/views.h"
#include "npuref/ops/derivation.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/terms.h"

namespace npuref {
namespace {

using Vector = std::vector<double>;

double Inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Takes from `v` its parts along the unit vectors of `basis`.
void Orthogonalize(const std::vector<Vector>& basis, Vector& v) {
  for (const Vector& unit : basis) {
    const double along = Inner(unit, v);
    for (size_t i = 0; i < v.size(); ++i) v[i] -= along * unit[i];
  }
}

// If one operand's last `tail` values of a column (side 1) or row (side 0) are
// garbage, the errors along that line are some mix of the other operand's last
// `tail` values. Whether least squares finds such a mix.
bool TailFits(const Evidence& evidence, const Sample& sample, int side,
              int64_t tail) {
  const Shape& shape = evidence.layout().shape();
  const int axis = shape.size() - 1 - side;
  const int64_t length = std::min(shape[axis], 2 * tail + 16);
  const int64_t first = std::clamp<int64_t>(
      sample.coordinate[axis] - length / 2, 0, shape[axis] - length);
  if (length < tail + 4) return false;
  std::vector<Vector> factors(tail);
  Vector errors;
  double slack = 0;
  for (int64_t i = first; i < first + length; ++i) {
    Shape at = sample.coordinate;
    at[axis] = i;
    const Terms terms = evidence.reader->At(at, sample.terms.size() - tail);
    for (int64_t k = 0; k < tail; ++k)
      factors[k].push_back(side == 1 ? terms.a[k] : terms.b[k]);
    const double actual = evidence.ActualAt(at);
    errors.push_back(actual - evidence.GoldenAt(at));
    slack = std::max(slack, evidence.Moved(actual).slack);
  }
  std::vector<Vector> basis;
  for (Vector& factor : factors) {
    const double before = Inner(factor, factor);
    Orthogonalize(basis, factor);
    const double size = Inner(factor, factor);
    if (!(size > 1e-12 * before)) continue;
    for (double& value : factor) value /= std::sqrt(size);
    basis.push_back(std::move(factor));
  }
  const double total = Inner(errors, errors);
  Orthogonalize(basis, errors);
  const double left = Inner(errors, errors);
  const auto freedom = static_cast<double>(length - tail);
  return left <= freedom * slack * slack + 1e-18 * total &&
         left / freedom < 0.003 * total / static_cast<double>(length);
}

// The value in a tensor's padding, or 0 if it has none.
double PaddingValue(const TensorRef& tensor) {
  const int64_t last = ElementCount(tensor.layout.storage_shape()) - 1;
  if (last < 0 || !IsWholeTensor(tensor.layout) ||
      tensor.layout.Coordinate(last))
    return 0;
  return ElementNumber(tensor.layout.type(), tensor.bytes, last);
}

}  // namespace

void WrongBias(const Evidence& evidence, BestCause& best) {
  const auto& products = evidence.derivation().products;
  if (!products || !products->start) return;
  for (const int times : {0, 2, 3, 4, 8}) {
    const auto predict = [&](const Sample& s) {
      return evidence.OfSum(s, s.sum + (times - 1) * s.terms.start);
    };
    if (times == 0) {
      best.Offer(evidence.Share(predict, false), "bias-missing",
                 "the bias is missing");
    } else {
      best.Offer(evidence.Share(predict, false), "bias-doubled",
                 "the bias was added ", times, " times");
    }
  }
}

void DroppedTail(const Evidence& evidence, BestCause& best) {
  if (!evidence.derivation().products) return;
  const int64_t depth = evidence.wrong[0].terms.size();
  std::set<int64_t, std::greater<>> ends;
  for (int64_t tail = 1; tail <= 32; ++tail) ends.insert(depth - tail);
  for (int64_t tile = 16; tile < depth; tile *= 2)
    ends.insert({(depth - 1) / tile * tile, depth - tile});
  for (const int64_t end : ends) {
    if (end <= 0) break;
    best.Offer(
        evidence.Share(
            [&](const Sample& s) {
              return evidence.OfSum(s, s.sum - s.terms.Products(end, depth));
            },
            false),
        "k-tail", "the last ", depth - end, " of ", depth, " k were dropped");
  }
}

void SpoiltTail(const Evidence& evidence, BestCause& best) {
  if (!evidence.derivation().IsMatrixProduct() || best.cause()) return;
  constexpr size_t kLines = 8;
  const int64_t depth = evidence.wrong[0].terms.size();
  std::set<int64_t> tails;
  for (const int64_t tile : {8, 16, 32, 64})
    tails.insert((depth - 1) % tile + 1);
  tails.insert({8, 16});
  const size_t lines = std::min(kLines, evidence.wrong.size());
  for (const int64_t tail : tails) {
    for (int side = 1; side >= 0 && tail < depth && tail > 0; --side) {
      size_t misfits = 0;
      for (size_t i = 0; i < lines && misfits <= lines / kLines; ++i)
        misfits += TailFits(evidence,
                            evidence.wrong[i * evidence.wrong.size() / lines],
                            side, tail)
                       ? 0
                       : 1;
      if (misfits > lines / kLines) continue;
      return best.Offer(1 - static_cast<double>(misfits) / kLines, "k-tail",
                        "the last ", tail, " of ", depth,
                        " k are spoilt: ", side == 1 ? "B" : "A",
                        " had other values there");
    }
  }
}

void PaddingRead(const Evidence& evidence, BestCause& best) {
  const Derivation& derivation = evidence.derivation();
  if (!derivation.products) return;
  const double a = PaddingValue(derivation.operands[0]);
  const double b = PaddingValue(derivation.operands[1]);
  if (std::isnan(a) || std::isnan(b)) {
    // A NaN of all ones is the prefill.
    const Bytes got = evidence.findings->got->ref.bytes;
    const auto predict = [&](const Sample& s) {
      return Prediction{ElementBytes(evidence.type(), got, s.index)
                                    .find_first_not_of('\xFF') ==
                                std::string::npos
                            ? 0
                            : NAN};
    };
    return best.Offer(evidence.Share(predict, false), "padding-read",
                      "an input's padding was read: its NaN is in the sums");
  }
  if (a != 0 && b != 0) {
    const auto count = [&](const Sample& s) {
      return std::max(std::round((s.actual - s.golden) / (a * b)), 1.0);
    };
    const double share = evidence.Share(
        [&](const Sample& s) {
          return evidence.OfSum(s, s.sum + count(s) * a * b);
        },
        false);
    // Any integer is a multiple of a small product.
    if (std::fabs(a * b) > 8 * evidence.Moved(evidence.wrong[0].actual).slack +
                               (IsInteger(evidence.type()) ? 4 : 0))
      best.Offer(share, "padding-read",
                 "the inputs' padding was read: ", count(evidence.wrong[0]),
                 " of its products are in a sum");
  }
  // Against one operand's padding, the other's reads run on into data. The
  // error is then the same along each column, or each row.
  const Shape& shape = evidence.layout().shape();
  for (const int side : {0, 1}) {
    const int axis = shape.size() - 2 + side;
    if (!derivation.IsMatrixProduct() || (side == 0 ? a : b) == 0 ||
        shape[axis] < 2)
      continue;
    const auto predict = [&](const Sample& s) {
      Shape other = s.coordinate;
      other[axis] = (other[axis] + 1) % shape[axis];
      const double actual = evidence.ActualAt(other);
      return Prediction{
          s.golden + actual - evidence.GoldenAt(other),
          evidence.Moved(actual).slack + evidence.Moved(s.actual).slack};
    };
    best.Offer(evidence.Share(predict, false), "padding-read",
               "K was summed on into the padding of ", side == 0 ? "A" : "B");
  }
}

}  // namespace npuref
