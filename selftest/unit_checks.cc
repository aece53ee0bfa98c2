// The GEMM kernels, by way of MatMul.

#include <cmath>

#include "absl/functional/function_ref.h"
#include "npuref/base/status.h"
#include "npuref/ops/matmul.h"
#include "npuref/selftest/trial.h"
#include "npuref/tests/oracle/formats.h"
#include "npuref/tests/oracle/units.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;
using Products = std::span<const oracle::Product>;
using Sum = absl::FunctionRef<Real(Real bias, Products products)>;

// Of sizes from 2^-reach to 2^reach. A long reach brings infinities and NaN.
Real AnyValue(Trial& trial, DataType type, int reach) {
  if (!IsFloat(type)) return static_cast<int32_t>(trial.Word());
  if (reach > 20 && trial.Between(0, 400) == 0)
    return trial.Pick({INFINITY, -INFINITY, NAN});
  if (trial.Between(0, 9) == 0) return 0;
  const auto whole = static_cast<Real>(trial.Between(-(1 << 24), 1 << 24));
  return std::ldexp(whole, static_cast<int>(trial.Between(-reach, reach)) - 24);
}

struct Operand {
  Operand(Trial& trial, DataType element, const Shape& extents, int reach)
      : type(element),
        shape(extents),
        bytes(ByteSize(type, ElementCount(shape))) {
    for (int64_t i = 0; i < ElementCount(shape); ++i) {
      oracle::Put(type, bytes, i,
                  oracle::Encode(type, AnyValue(trial, type, reach)));
      values.push_back(oracle::Decode(type, oracle::Get(type, bytes, i)));
    }
  }

  absl::StatusOr<TensorRef> Ref() const {
    return TensorRef::Of({type, shape, bytes.data()});
  }

  DataType type;
  Shape shape;
  std::vector<std::byte> bytes;
  std::vector<Real> values;
};

absl::Status CheckProduct(Trial& trial, const std::string& unit, DataType type,
                          int64_t m, int reach, Sum sum) {
  const int64_t k = trial.Between(17, 40);
  const int64_t n = m == 1 ? 67 : 17;
  const DataType out = IsFloat(type) ? kFloat32 : kInt32;
  const Operand a(trial, type, {m, k}, reach);
  const Operand b(trial, type, {k, n}, reach);
  const Operand bias(trial, out, {n}, reach);
  std::vector<std::byte> want(ByteSize(out, m * n));
  std::vector<oracle::Product> products(k);
  for (int64_t at = 0; at < m * n; ++at) {
    for (int64_t i = 0; i < k; ++i)
      products[i] = {a.values[at / n * k + i], b.values[i * n + at % n]};
    const Real value = sum(bias.values[at % n], products);
    oracle::Put(out, want, at,
                oracle::Encode(out, std::isnan(value) ? NAN : value));
  }
  MatMulOptions options = {.unit = unit};
  NPUREF_ASSIGN_OR_RETURN(options.bias, bias.Ref());
  NPUREF_ASSIGN_OR_RETURN(const TensorRef left, a.Ref());
  NPUREF_ASSIGN_OR_RETURN(const TensorRef right, b.Ref());
  NPUREF_ASSIGN_OR_RETURN(const Tensor got, MatMul(left, right, options));
  return trial.Expect(absl::StrCat(left.layout.ToString(), " times ",
                                   right.layout.ToString(), " by ", unit),
                      got.bytes(), want);
}

// Each height of a register tile has its own code.
absl::Status CheckUnit(Trial& trial, const std::string& unit, DataType type,
                       Sum sum) {
  for (const int64_t m : {1, 2, 3, 4, 5, 7})
    NPUREF_RETURN_IF_ERROR(CheckProduct(trial, unit, type, m, 3, sum));
  for (const int reach : {14, 70})
    NPUREF_RETURN_IF_ERROR(CheckProduct(trial, unit, type, 3, reach, sum));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFp32(Trial& trial) {
  NPUREF_RETURN_IF_ERROR(CheckUnit(trial, "fp32", kFloat16, oracle::Fp32Sum));
  return CheckUnit(trial, "fp32", kFloat32, oracle::Fp32Sum);
}

absl::Status CheckInt32(Trial& trial) {
  return CheckUnit(trial, "int32", kInt8, [](Real sum, Products products) {
    for (const auto& [a, b] : products) sum += a * b;
    return sum;
  });
}

absl::Status CheckExact(Trial& trial) {
  NPUREF_RETURN_IF_ERROR(
      CheckUnit(trial, "exact", kBFloat16, oracle::ExactSum));
  return CheckUnit(trial, "exact", kFloat32, oracle::ExactSum);
}

absl::Status CheckBlockFused(Trial& trial) {
  const auto check = [&](const oracle::BlockFused& unit, DataType type) {
    return CheckUnit(
        trial,
        absl::StrCat("block=", unit.block, ",align=", unit.align, ",result=",
                     unit.result, ",round=", unit.rint ? "rint" : "trunc"),
        type, [&](Real bias, Products products) {
          return oracle::BlockFusedSum(unit, type, type, bias, products);
        });
  };
  NPUREF_RETURN_IF_ERROR(check({16, 25, 23, false}, kFloat16));
  return check({8, 24, 13, true}, kBFloat16);
}

}  // namespace npuref
