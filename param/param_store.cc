#include "npuref/param/param_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"

namespace npuref {

ParamStore ParamStore::Of(const std::shared_ptr<const Graph>& graph) {
  ParamStore store;
  for (const Node& node : graph->nodes) {
    if (node.kind != Node::kParameter) continue;
    ParamInfo& info = store.infos_[node.name] = node.info.value_or(ParamInfo());
    info.name = node.name;
    info.parameter = std::shared_ptr<const Node>(graph, &node);
  }
  return store;
}

absl::Status ParamStore::Add(ParamInfo info) {
  const std::string name = info.name;
  if (infos_.try_emplace(name, std::move(info)).second) return absl::OkStatus();
  return Invalid("there is a parameter ", Quoted(name), " already");
}

const ParamInfo* ParamStore::Find(std::string_view name) const {
  const auto found = infos_.find(name);
  return found == infos_.end() ? nullptr : &found->second;
}

absl::StatusOr<const ParamInfo*> ParamStore::Clone(std::string_view name,
                                                   std::string_view prefix) {
  const auto source = infos_.find(name);
  if (source == infos_.end())
    return Invalid("there is no parameter ", Quoted(name));
  // The name is taken first, so that a failure leaves the source as it was.
  ParamInfo placeholder;
  placeholder.name = absl::StrCat(prefix, ".", name);
  NPUREF_RETURN_IF_ERROR(Add(placeholder));
  ParamInfo& clone = infos_[placeholder.name] = source->second.Clone();
  clone.name = placeholder.name;
  return &clone;
}

const ParamInfo* ParamStore::SourceOf(const ParamInfo& clone) const {
  for (const auto& [name, info] : infos_) {
    if (clone.cloned() &&
        std::ranges::count(info.be_cloned_index(), clone.cloned_index()) > 0)
      return &info;
  }
  return nullptr;
}

}  // namespace npuref
