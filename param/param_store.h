// The metadata of a graph's parameters, by name.

#ifndef NPUREF_PARAM_PARAM_STORE_H_
#define NPUREF_PARAM_PARAM_STORE_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/param/graph.h"
#include "npuref/param/param_info.h"

namespace npuref {

// ParamInfo by name. A pointer that it gives lasts as long as the store.
class ParamStore {
 public:
  // A graph's parameters, each linked to its node while the graph lives.
  static ParamStore Of(const std::shared_ptr<const Graph>& graph);

  // Fails if the name is taken.
  absl::Status Add(ParamInfo info);

  // Null if there is none.
  const ParamInfo* Find(std::string_view name) const;

  // Adds a clone named PREFIX.NAME, as an optimizer does for its state.
  absl::StatusOr<const ParamInfo*> Clone(std::string_view name,
                                         std::string_view prefix);

  // The parameter that one was cloned from, or null.
  const ParamInfo* SourceOf(const ParamInfo& clone) const;

 private:
  std::map<std::string, ParamInfo, std::less<>> infos_;
};

}  // namespace npuref

#endif  // NPUREF_PARAM_PARAM_STORE_H_
