#include "npuref/tests/support/tensors.h"

#include <cmath>

#include "npuref/selftest/oracle/formats.h"

namespace npuref {

Tensor TensorOf(DataType type, const Shape& shape, const Reals& values) {
  EXPECT_EQ(std::ssize(values), ElementCount(shape));
  size_t next = 0;
  return TensorOf(type, shape, [&] { return values.at(next++); });
}

Tensor TensorOf(DataType type, const Shape& shape,
                const std::function<oracle::Real()>& next) {
  Tensor tensor = Tensor::Allocate(Layout::Make(type, shape).value()).value();
  for (int64_t i = 0; i < ElementCount(shape); ++i)
    oracle::Put(type, tensor.bytes(), i, oracle::Encode(type, next()));
  return tensor;
}

Tensor AnyTensor(Random& random, DataType type, const Shape& shape, int reach) {
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) {
    const auto whole = static_cast<float>(random.Between(-(1 << 24), 1 << 24));
    value =
        IsFloat(type)
            ? std::ldexp(whole,
                         static_cast<int>(random.Between(-reach, reach)) - 24)
            : whole;
  }
  const TensorRef floats =
      TensorRef::Of({DataType::kFloat32, shape, BytesOf(values).data()})
          .value();
  return Tensor::Copy(floats, Layout::Make(type, shape).value(),
                      {.saturate = IsFloat(type)})
      .value();
}

Reals RealsOf(const TensorRef& tensor) {
  const DataType type = tensor.layout.type();
  const Tensor plain = ToPlain(tensor, type).value();
  Reals values(ElementCount(tensor.layout.shape()));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = oracle::Decode(type, oracle::Get(type, plain.bytes(), i));
  return values;
}

Tensor Stored(const TensorRef& tensor, const Storage& storage) {
  return Tensor::Copy(tensor, Layout::Make(tensor.layout.type(),
                                           tensor.layout.shape(), storage)
                                  .value())
      .value();
}

}  // namespace npuref
