// What MindSpore keeps about a parameter besides its values.

#ifndef NPUREF_PARAM_PARAM_INFO_H_
#define NPUREF_PARAM_PARAM_INFO_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

namespace npuref {

struct Node;

// What MindSpore knows about a parameter besides its values. docs/models.md
// says what each field means, and which take effect.
class ParamInfo {
 public:
  using List = std::vector<int64_t>;
  using Value = std::variant<bool, int64_t, std::string, List>;
  struct Field {
    std::string_view name;
    Value value;
    bool operator==(const Field&) const = default;
  };

  // A copy that takes the process's next clone number, which this one notes
  // too. It describes no node.
  ParamInfo Clone();

  bool cloned() const { return cloned_; }
  int64_t cloned_index() const { return cloned_index_; }
  bool be_cloned() const { return be_cloned_; }
  const List& be_cloned_index() const { return be_cloned_index_; }

  // For files: every field but the name and the link, in an order that never
  // changes.
  std::vector<Field> Fields() const;
  // Those that do not have their default.
  std::vector<Field> StatedFields() const;
  // The inverse of both. Fails on a value of the wrong kind or size.
  static absl::StatusOr<ParamInfo> Restore(std::string name,
                                           const std::vector<Field>& fields);

  std::string name = "Parameter";
  bool requires_grad = true;
  bool init_in_server = false;
  int64_t key = -1;
  bool layerwise_parallel = false;
  int64_t comm_fusion = 1;
  bool parallel_optimizer = true;
  bool parallel_optimizer_comm_recompute = false;
  List parameter_shape;
  bool strategy_ckpt_saved = false;
  bool use_persistent_storage = false;
  List origin_shape;
  bool cache_enable = false;
  List cache_shape;
  List param_strategy;
  bool requires_aggr = true;
  bool is_quant_int4 = false;
  List quant_shape;
  bool ignore_device_addr = false;
  std::string storage_format;
  std::weak_ptr<const Node> parameter;

 private:
  // Calls visit(name, field) for each of Fields().
  template <typename Self, typename Visit>
  static void ForEachField(Self& self, Visit visit);

  bool cloned_ = false;
  int64_t cloned_index_ = 0;
  bool be_cloned_ = false;
  List be_cloned_index_;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_PARAM_INFO_H_
