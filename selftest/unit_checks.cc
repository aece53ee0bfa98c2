// The GEMM kernels, each on one block.

#include <cmath>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/kernels/dot.h"
#include "npuref/kernels/float_encoding.h"
#include "npuref/kernels/gemm.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/units.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;
using Reals = std::vector<Real>;
using Products = std::span<const oracle::Product>;
using OracleSum = absl::FunctionRef<Real(Real bias, Products products)>;

// Of sizes from 2^-reach to 2^reach. A long reach brings infinities and NaN.
Real AnyValue(Trial& trial, DataType type, int reach) {
  if (!IsFloat(type)) return static_cast<int32_t>(trial.Word());
  if (reach > 20 && trial.Between(0, 400) == 0)
    return trial.Pick({INFINITY, -INFINITY, NAN});
  if (trial.Between(0, 9) == 0) return 0;
  const auto whole = static_cast<Real>(trial.Between(-(1 << 24), 1 << 24));
  return std::ldexp(whole, static_cast<int>(trial.Between(-reach, reach)) - 24);
}

Reals AnyValues(Trial& trial, DataType type, int64_t count, int reach) {
  Reals values(count);
  for (Real& value : values) {
    const uint64_t bits = oracle::Encode(type, AnyValue(trial, type, reach));
    value = oracle::Decode(type, bits & ~uint64_t{0} >> (64 - Bits(type)));
  }
  return values;
}

struct Problem {
  int64_t m;
  int64_t k;
  int64_t n;
  Reals a;
  Reals b;
  Reals bias;
};

// Packs the operands as kernels/gemm.h says, and gives the [m][n] sums.
template <typename Factor, typename Sum>
absl::StatusOr<Reals> Multiply(const Arithmetic& arithmetic,
                               const Problem& problem) {
  const auto& [m, k, n, a_values, b_values, bias] = problem;
  constexpr bool kExact = std::is_same_v<Sum, double>;
  const int64_t panel = GemmPanelWidth();
  const int64_t columns = RoundUp(n, panel);
  const int64_t pitch = kExact ? 2 * columns : columns;
  std::vector<Factor> a(a_values.begin(), a_values.end());
  std::vector<Factor> b(columns * k);
  const auto column_of = [&](int64_t j) {
    return &b[j / panel * panel * k + j % panel];
  };
  for (int64_t at = 0; at < k * n; ++at)
    column_of(at % n)[at / n * panel] = static_cast<Factor>(b_values[at]);
  std::vector<Sum> start(bias.begin(), bias.end());
  start.resize(pitch);
  std::vector<Sum> sums(m * pitch);

  const GemmKernel kernel = GemmKernel::Of(arithmetic.unit.kind);
  NPUREF_ASSIGN_OR_RETURN(Buffer a_prepared,
                          Buffer::Allocate(kernel.PreparedBytes(m, k)));
  NPUREF_ASSIGN_OR_RETURN(Buffer b_prepared,
                          Buffer::Allocate(kernel.PreparedBytes(columns, k)));
  const auto bytes = [](auto& values) {
    return reinterpret_cast<std::byte*>(values.data());
  };
  const GemmBlock block = {m,
                           k,
                           columns,
                           bytes(a),
                           k,
                           bytes(b),
                           a_prepared.data(),
                           b_prepared.data(),
                           bytes(start),
                           0,
                           bytes(sums),
                           pitch};
  for (const GemmKernel::Function step :
       {kernel.prepare_a, kernel.prepare_b, kernel.multiply}) {
    if (step != nullptr) step(arithmetic, block);
  }

  Reals result(m * n);
  for (int64_t at = 0; at < m * n; ++at) {
    const Sum* sum = &sums[at / n * pitch + at % n];
    result[at] = *sum;
    if constexpr (kExact) {
      if (!std::isfinite(*sum)) continue;
      const Dot dot = {&a[at / n * k], column_of(at % n), panel, k,
                       static_cast<float>(start[at % n])};
      result[at] = std::isnan(sum[columns])
                       ? Evaluate(arithmetic, dot)
                       : RoundedSum(*sum, sum[columns], Rounding::kOdd);
    }
  }
  return result;
}

absl::Status CheckBlock(Trial& trial, const Unit& unit, DataType type,
                        int64_t m, int reach, OracleSum sum) {
  const int64_t k = trial.Between(17, 40);
  const int64_t n = m == 1 ? 67 : 17;
  const DataType out = IsFloat(type) ? kFloat32 : kInt32;
  const Problem problem = {m,
                           k,
                           n,
                           AnyValues(trial, type, m * k, reach),
                           AnyValues(trial, type, k * n, reach),
                           AnyValues(trial, out, n, reach)};
  const FloatEncoding encoding = EncodingOf(IsFloat(type) ? type : kFloat32);
  const Precision precision = {encoding.fraction_bits, encoding.min_exponent()};
  const auto multiply = unit.kind == Unit::kInt32   ? Multiply<int8_t, int32_t>
                        : unit.kind == Unit::kExact ? Multiply<float, double>
                                                    : Multiply<float, float>;
  NPUREF_ASSIGN_OR_RETURN(const Reals sums,
                          multiply({unit, precision, precision}, problem));

  std::vector<std::byte> got(ByteSize(out, m * n));
  std::vector<std::byte> want(got.size());
  std::vector<oracle::Product> products(k);
  for (int64_t at = 0; at < m * n; ++at) {
    for (int64_t i = 0; i < k; ++i)
      products[i] = {problem.a[at / n * k + i], problem.b[i * n + at % n]};
    const Real value = sum(problem.bias[at % n], products);
    oracle::Put(out, want, at,
                oracle::Encode(out, std::isnan(value) ? NAN : value));
    // The exact kernel leaves the sign of a NaN to its caller.
    const bool any_nan = unit.kind == Unit::kExact && std::isnan(sums[at]);
    oracle::Put(out, got, at, oracle::Encode(out, any_nan ? NAN : sums[at]));
  }
  return trial.Expect(
      absl::StrCat(Name(type), " [", m, ", ", k, "] times [", k, ", ", n, "]"),
      got, want);
}

// Each height of a register tile has its own code.
absl::Status CheckUnit(Trial& trial, const Unit& unit, DataType type,
                       OracleSum sum) {
  for (const int64_t m : {1, 2, 3, 4, 5, 7})
    NPUREF_RETURN_IF_ERROR(CheckBlock(trial, unit, type, m, 3, sum));
  for (const int reach : {14, 70})
    NPUREF_RETURN_IF_ERROR(CheckBlock(trial, unit, type, 3, reach, sum));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFp32(Trial& trial) {
  NPUREF_RETURN_IF_ERROR(
      CheckUnit(trial, {Unit::kFp32}, kFloat16, oracle::Fp32Sum));
  NPUREF_RETURN_IF_ERROR(
      CheckUnit(trial, {Unit::kFp32}, kFloat32, oracle::Fp32Sum));
  const Unit variant = {.order = Unit::kSwapped, .span = 16, .flushes = true};
  return CheckUnit(trial, variant, kFloat16, [](Real bias, Products products) {
    return oracle::Fp32VariantSum({.swapped = true, .span = 16, .flush = true},
                                  kFloat16, kFloat16, bias, products);
  });
}

absl::Status CheckInt32(Trial& trial) {
  return CheckUnit(trial, {Unit::kInt32}, kInt8,
                   [](Real sum, Products products) {
                     for (const auto& [a, b] : products) sum += a * b;
                     return sum;
                   });
}

absl::Status CheckExact(Trial& trial) {
  NPUREF_RETURN_IF_ERROR(
      CheckUnit(trial, {Unit::kExact}, kBFloat16, oracle::ExactSum));
  return CheckUnit(trial, {Unit::kExact}, kFloat32, oracle::ExactSum);
}

absl::Status CheckBlockFused(Trial& trial) {
  const auto check = [&](const oracle::BlockFused& unit, DataType type) {
    return CheckUnit(
        trial,
        {.kind = Unit::kBlockFused,
         .block = unit.block,
         .align = unit.align,
         .result = unit.result,
         .rounding = unit.rint ? Rounding::kRint : Rounding::kTrunc,
         .order = unit.interleaved ? Unit::kInterleaved : Unit::kRising,
         .span = unit.span,
         .sums_float16 = unit.float16},
        type, [&](Real bias, Products products) {
          return oracle::BlockFusedSum(unit, type, type, bias, products);
        });
  };
  NPUREF_RETURN_IF_ERROR(check({16, 25, 23, false}, kFloat16));
  NPUREF_RETURN_IF_ERROR(check({8, 24, 13, true}, kBFloat16));
  return check({.block = 8,
                .align = 25,
                .result = 10,
                .rint = true,
                .interleaved = true,
                .span = 16,
                .float16 = true},
               kFloat16);
}

}  // namespace npuref
