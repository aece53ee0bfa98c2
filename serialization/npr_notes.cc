#include "npuref/serialization/npr_notes.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/layout/format.h"
#include "npuref/serialization/npr_reader.h"

namespace npuref {
namespace {

enum LayoutField : uint8_t {
  kDevMatrix = 1,
  kAxisMap,
  kSplitShape,
  kIndicesOffset,
  kFields,
  kShardStep,
  kShardSize,
  kNested
};

std::vector<int64_t> Numbers(const WireMessage& message, int number) {
  std::vector<int64_t> numbers;
  message.ForEachNumber(number,
                        [&](int64_t value) { numbers.push_back(value); });
  return numbers;
}

}  // namespace

WireWriter EncodeStorage(const Storage& storage) {
  WireWriter message;
  message.Text(npr::kFormat, storage.format)
      .Text(npr::kOriginFormat, storage.origin)
      .Text(npr::kReshapeType, storage.options.reshape_type);
  int number = npr::kFirstOption;
  for (const NumericOption& option : kNumericOptions) {
    if (const auto& value = storage.options.*option.value)
      message.Integer(number, *value);
    ++number;
  }
  return message;
}

Storage DecodeStorage(const WireMessage& message) {
  Storage storage;
  if (message.Has(npr::kFormat)) storage.format = message.Text(npr::kFormat);
  storage.origin = message.Text(npr::kOriginFormat);
  storage.options.reshape_type = message.Text(npr::kReshapeType);
  int number = npr::kFirstOption;
  for (const NumericOption& option : kNumericOptions) {
    if (message.Has(number))
      storage.options.*option.value = message.Integer(number);
    ++number;
  }
  return storage;
}

WireWriter EncodeLayout(const ParamLayout& layout) {
  WireWriter message;
  message.Packed(kDevMatrix, layout.dev_matrix);
  for (const Shape& axes : layout.tensor_map)
    message.Child(kAxisMap, WireWriter().Packed(1, axes));
  return message.Packed(kSplitShape, layout.param_split_shape)
      .Packed(kIndicesOffset, layout.indices_offset)
      .Integer(kFields, layout.field)
      .Integer(kShardStep, layout.opt_weight_shard_step)
      .Integer(kShardSize, layout.opt_weight_shard_size)
      .Integer(kNested, layout.nested ? 1 : 0);
}

ParamLayout DecodeLayout(const WireMessage& message) {
  ParamLayout layout = {.dev_matrix = message.List(kDevMatrix),
                        .nested = message.Integer(kNested) != 0,
                        .field = message.Integer(kFields),
                        .opt_weight_shard_step = message.Integer(kShardStep),
                        .opt_weight_shard_size = message.Integer(kShardSize),
                        .param_split_shape = Numbers(message, kSplitShape),
                        .indices_offset = Numbers(message, kIndicesOffset)};
  message.ForEachMessage(kAxisMap, [&](const WireMessage& axes) {
    if (message.Expect(layout.tensor_map.size() < kMaxRank))
      layout.tensor_map.push_back(axes.List(1));
  });
  return layout;
}

WireWriter EncodeInfo(const ParamInfo& info) {
  const std::vector<ParamInfo::Field> stated = info.StatedFields();
  WireWriter message;
  int number = 0;
  for (const ParamInfo::Field& field : info.Fields()) {
    ++number;
    if (std::ranges::count(stated, field) == 0) continue;
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, std::string>) {
            message.Text(number, value);
          } else if constexpr (std::is_same_v<T, ParamInfo::List>) {
            message.Packed(number, value);
          } else {
            message.Integer(number, value);
          }
        },
        field.value);
  }
  return message;
}

absl::StatusOr<ParamInfo> DecodeInfo(std::string name,
                                     const WireMessage& message) {
  std::vector<ParamInfo::Field> fields = ParamInfo().Fields();
  int number = 0;
  for (ParamInfo::Field& field : fields) {
    if (!message.Has(++number)) continue;
    std::visit(
        [&]<typename T>(T& value) {
          if constexpr (std::is_same_v<T, std::string>) {
            value = message.Text(number);
          } else if constexpr (std::is_same_v<T, ParamInfo::List>) {
            value = Numbers(message, number);
          } else {
            value = static_cast<T>(message.Integer(number));
          }
        },
        field.value);
  }
  return ParamInfo::Restore(std::move(name), fields);
}

}  // namespace npuref
