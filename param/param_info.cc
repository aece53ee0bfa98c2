#include "npuref/param/param_info.h"

#include <algorithm>
#include <atomic>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "npuref/base/status.h"

namespace npuref {

template <typename Self, typename Visit>
void ParamInfo::ForEachField(Self& self, Visit visit) {
  visit("requires_grad", self.requires_grad);
  visit("init_in_server", self.init_in_server);
  visit("key", self.key);
  visit("layerwise_parallel", self.layerwise_parallel);
  visit("cloned", self.cloned_);
  visit("cloned_index", self.cloned_index_);
  visit("be_cloned", self.be_cloned_);
  visit("be_cloned_index", self.be_cloned_index_);
  visit("comm_fusion", self.comm_fusion);
  visit("parallel_optimizer", self.parallel_optimizer);
  visit("parallel_optimizer_comm_recompute",
        self.parallel_optimizer_comm_recompute);
  visit("parameter_shape", self.parameter_shape);
  visit("strategy_ckpt_saved", self.strategy_ckpt_saved);
  visit("use_persistent_storage", self.use_persistent_storage);
  visit("origin_shape", self.origin_shape);
  visit("cache_enable", self.cache_enable);
  visit("cache_shape", self.cache_shape);
  visit("param_strategy", self.param_strategy);
  visit("requires_aggr", self.requires_aggr);
  visit("is_quant_int4", self.is_quant_int4);
  visit("quant_shape", self.quant_shape);
  visit("ignore_device_addr", self.ignore_device_addr);
  visit("storage_format", self.storage_format);
}

ParamInfo ParamInfo::Clone() {
  static std::atomic<int64_t> next = 1;
  ParamInfo clone = *this;
  clone.cloned_ = true;
  clone.cloned_index_ = next++;
  clone.be_cloned_ = false;
  clone.be_cloned_index_.clear();
  clone.parameter.reset();
  be_cloned_ = true;
  be_cloned_index_.push_back(clone.cloned_index_);
  return clone;
}

std::vector<ParamInfo::Field> ParamInfo::Fields() const {
  std::vector<Field> fields;
  ForEachField(*this, [&](std::string_view field, const auto& value) {
    fields.push_back({field, value});
  });
  return fields;
}

std::vector<ParamInfo::Field> ParamInfo::StatedFields() const {
  static const auto* const kDefaults = new auto(ParamInfo().Fields());
  std::vector<Field> stated;
  auto fallback = kDefaults->begin();
  for (Field& field : Fields()) {
    if (field != *fallback++) stated.push_back(std::move(field));
  }
  return stated;
}

absl::StatusOr<ParamInfo> ParamInfo::Restore(std::string name,
                                             const std::vector<Field>& fields) {
  ParamInfo info;
  info.name = std::move(name);
  absl::Status status;
  ForEachField(info, [&]<typename T>(std::string_view field, T& value) {
    const auto given = std::ranges::find(fields, field, &Field::name);
    if (given == fields.end()) return;
    const T* typed = std::get_if<T>(&given->value);
    if (typed == nullptr)
      return status.Update(Invalid(field, " has a value of the wrong kind"));
    value = *typed;
    if constexpr (std::is_same_v<T, int64_t>) {
      if (!std::in_range<int32_t>(value))
        status.Update(
            Invalid(field, " is ", value, ", which int32 does not hold"));
    }
  });
  NPUREF_RETURN_IF_ERROR(status);
  return info;
}

}  // namespace npuref
