#include "npuref/model/graph_formats.h"

#include "npuref/base/status.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/param_json.h"

namespace npuref {

absl::StatusOr<GraphFormats> GraphFormats::Load(
    const std::string& path, const std::vector<std::string>& tables,
    Warnings& warnings) {
  std::vector<FormatWish> wishes;
  for (const std::string& table : tables) {
    NPUREF_ASSIGN_OR_RETURN(const std::vector<FormatWish> more,
                            LoadFormatTable(table));
    wishes.insert(wishes.end(), more.begin(), more.end());
  }
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
  GraphFormats result = {std::make_shared<const Graph>(ReadGraph(root))};
  NPUREF_RETURN_IF_ERROR(root.status());
  NPUREF_ASSIGN_OR_RETURN(
      result.choices,
      Within(path, ChooseFormats(*result.graph, wishes, warnings)));
  return result;
}

}  // namespace npuref
