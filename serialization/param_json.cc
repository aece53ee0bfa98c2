#include "npuref/serialization/param_json.h"

#include <utility>
#include <variant>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/layout/format.h"

namespace npuref {

std::vector<std::string_view> ParamInfoKeys() {
  std::vector<std::string_view> keys;
  for (const ParamInfo::Field& field : ParamInfo().Fields())
    keys.push_back(field.name);
  return keys;
}

std::optional<ParamInfo> ReadParamInfo(const JsonField& field,
                                       const std::string& name) {
  std::vector<ParamInfo::Field> stated;
  for (ParamInfo::Field& known : ParamInfo().Fields()) {
    const JsonField value = field[known.name];
    if (!value) continue;
    std::visit([&](auto& out) { value.Read(out); }, known.value);
    stated.push_back(std::move(known));
  }
  if (stated.empty()) return std::nullopt;
  return field.Take(ParamInfo::Restore(name, stated));
}

Json ToJson(const ParamInfo& info) {
  Json json = Json::object();
  for (const ParamInfo::Field& field : info.StatedFields())
    std::visit([&](const auto& value) { json[field.name] = value; },
               field.value);
  return json;
}

absl::StatusOr<std::vector<FormatWish>> LoadFormatTable(
    const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Load(path));
  root.AllowOnly({"table", "comment"});
  std::vector<FormatWish> table;
  for (const JsonField& field : root["table"].Items()) {
    field.AllowOnly({"op", "input", "format", "rank", "first_input_rank"});
    FormatWish wish = {field["op"].Text(), field["input"].Integer(),
                       field["format"].Text()};
    if (wish.input < 0) field["input"].Fail("inputs count from 0");
    if (wish.format == "first_input") {
      wish.format.clear();
    } else {
      field["format"].Take(Format::Parse(wish.format));
    }
    field["rank"].Read(wish.rank);
    field["first_input_rank"].Read(wish.first_input_rank);
    table.push_back(std::move(wish));
  }
  NPUREF_RETURN_IF_ERROR(root.status());
  return table;
}

}  // namespace npuref
