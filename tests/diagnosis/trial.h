// What the tests of the diagnosis share: a golden, and devices with faults put
// in.

#ifndef NPUREF_TESTS_DIAGNOSIS_TRIAL_H_
#define NPUREF_TESTS_DIAGNOSIS_TRIAL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/values/poison.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/computation.h"
#include "npuref/verdict/element.h"

namespace npuref {

// A MatMul's inputs and golden, and the means to make a faulty device's output.
// The device sums in another order than the golden does.
struct Trial {
  static Tensor Values(DataType type, const Shape& shape, uint64_t key,
                       double reach = 1) {
    const std::optional<Range> range =
        IsFloat(type) ? std::optional(Range{-reach, reach}) : std::nullopt;
    return RandomTensor(*Layout::Make(type, shape), key, range, nullptr)
        .value();
  }

  static Tensor Cast(const Tensor& tensor, DataType type,
                     CastOptions options = {}) {
    return Tensor::Copy(tensor.ref(),
                        *Layout::Make(type, tensor.layout().shape()), options)
        .value();
  }

  // A plain tensor whose element (row, column) is change(row, column, value).
  template <typename Change>
  static Tensor Changed(const Tensor& tensor, Change change) {
    Tensor wide = Cast(tensor, DataType::kFloat64);
    auto* values = reinterpret_cast<double*>(wide.bytes().data());
    const int64_t columns = tensor.layout().shape().back();
    for (int64_t i = 0; i < ElementCount(tensor.layout().shape()); ++i)
      values[i] = change(i / columns, i % columns, values[i]);
    return Cast(wide, tensor.layout().type());
  }

  static double At(const Tensor& tensor, int64_t row, int64_t column) {
    return ElementNumber(tensor.layout().type(), tensor.bytes(),
                         *tensor.layout().Offset({row, column}));
  }

  static ByteVector BytesIn(const Tensor& tensor, const Storage& storage) {
    const Tensor stored = Stored(tensor.ref(), storage);
    return {stored.bytes().begin(), stored.bytes().end()};
  }

  Trial(DataType type, int64_t rows, int64_t depth, int64_t columns,
        uint64_t seed = 1, double reach = 1)
      : m(rows),
        k(depth),
        n(columns),
        a(Values(type, {m, k}, 3 * seed, reach)),
        b(Values(type, {k, n}, 3 * seed + 1, reach)),
        bias(Cast(Values(IsFloat(type) ? DataType::kFloat32 : DataType::kInt16,
                         {n}, 3 * seed + 2),
                  SumTypeOf(type))),
        out(SumTypeOf(type)) {}

  // Stores the inputs so, with poison in their padding.
  void PoisonInputs(const Storage& a_storage, const Storage& b_storage,
                    const std::string& poison) {
    for (const auto& [tensor, format] :
         {std::pair(&a, &a_storage), std::pair(&b, &b_storage)}) {
      *tensor = Stored(tensor->ref(), *format);
      if (std::optional<Tensor> poisoned =
              Poison::Parse(poison)->InPadding(tensor->ref()).value())
        *tensor = *std::move(poisoned);
    }
  }

  Tensor Device(const Tensor& left, const Tensor& right,
                MatMulOptions changed) const {
    if (IsFloat(left.layout().type())) changed.unit = "block=16,align=25";
    changed.out_type = changed.out_type.value_or(out);
    return MatMul(left.ref(), right.ref(), changed).value();
  }
  Tensor Device() const { return Device(a, b, options); }

  // As the golden is stored.
  ByteVector Held(const Tensor& plain) const { return BytesIn(plain, storage); }

  absl::StatusOr<Comparison> Judge(const ByteVector& actual) const {
    const Computation computation =
        Computation::OfMatMul(a.ref(), b.ref(), options);
    const Tensor golden = Stored(computation.Run(out)->ref(), storage);
    return Compare(golden.ref(), actual,
                   {.error_map = true, .computation = computation});
  }

  int64_t m;
  int64_t k;
  int64_t n;
  Tensor a;
  Tensor b;
  Tensor bias;
  MatMulOptions options;
  DataType out;
  Storage storage;
};

// The cause's name, "unknown", "passed" or the error.
inline std::string CauseOf(const absl::StatusOr<Comparison>& result) {
  if (!result.ok()) return std::string(result.status().message());
  return result->passed  ? "passed"
         : result->cause ? result->cause->name
                         : "unknown";
}

}  // namespace npuref

#endif  // NPUREF_TESTS_DIAGNOSIS_TRIAL_H_
