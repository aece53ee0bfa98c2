#include "npuref/model/pack_record.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/sharding.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

constexpr int64_t kRecordVersion = 1;

std::vector<std::string> TextsOf(const JsonField& list) {
  std::vector<std::string> texts;
  for (const JsonField& item : list.Items()) texts.push_back(item.Text());
  return texts;
}

Json ObjectOf(const JsonField& field) {
  field.Members();
  return field.value();
}

std::vector<ArrayInfo> TensorsOf(const JsonField& list) {
  std::vector<ArrayInfo> tensors;
  absl::flat_hash_set<std::string> names;
  for (const JsonField& row : list.Items()) {
    const std::vector<JsonField> cells = row.Items();
    if (cells.size() != 3) {
      row.Fail("expected [name, type, shape]");
      break;
    }
    tensors.push_back({.name = cells[0].Text(),
                       .type = cells[1].Type(),
                       .shape = cells[2].List()});
    row.Check(CheckShape(tensors.back().shape)).IgnoreError();
    if (!names.insert(tensors.back().name).second)
      row.Fail("the name is taken");
  }
  return tensors;
}

PackCast CastOf(const JsonField& root) {
  const CastOptions options = ReadCastOptions(root);
  PackCast cast = {.saturate = options.saturate};
  if (root["round"]) cast.rounding = options.rounding;
  return cast;
}

}  // namespace

absl::StatusOr<PackRecord> PackRecord::Parse(std::string_view text) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Parse(text));
  if (const JsonField version = root[kPackMarkKey];
      version.Integer() != kRecordVersion)
    version.Fail(
        absl::StrCat("this npuref reads only version ", kRecordVersion));
  PackRecord record = {.tp = root["tp"].Integer(),
                       .ranks = root["ranks"].Integer(),
                       .recipe = ObjectOf(root["recipe"]),
                       .config = ObjectOf(root["config"]),
                       .set = ObjectOf(root["set"]),
                       .formats = TextsOf(root["formats"]),
                       .casts = TextsOf(root["casts"]),
                       .cast = CastOf(root),
                       .tensors = TensorsOf(root["tensors"])};
  NPUREF_RETURN_IF_ERROR(root["tp"].Check(CheckDevices(record.tp)));
  NPUREF_RETURN_IF_ERROR(root["ranks"].Check(CheckDevices(record.ranks)));
  return record;
}

std::string PackRecord::Text() const {
  const Json round = cast.rounding ? Json(Name(*cast.rounding)) : Json();
  std::string text = JsonText({{kPackMarkKey, kRecordVersion},
                               {"tp", tp},
                               {"ranks", ranks},
                               {"set", set},
                               {"formats", formats},
                               {"casts", casts},
                               {"round", round},
                               {"saturate", cast.saturate},
                               {"config", config},
                               {"recipe", recipe}});
  // A model may have 100,000 tensors, so they get a line each and no tree.
  text.resize(text.rfind("\n}"));
  text += ",\n  \"tensors\": [";
  std::string_view separator = "\n    ";
  for (const ArrayInfo& info : tensors) {
    absl::StrAppend(&text, separator, "[", CompactJsonText(info.name), ", \"",
                    Name(info.type), "\", ", ToString(info.shape), "]");
    separator = ",\n    ";
  }
  return text + "\n  ]\n}\n";
}

}  // namespace npuref
