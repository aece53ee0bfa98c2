// Parameters' metadata and format tables as JSON. See docs/models.md. Errors go
// to the field's document.

#ifndef NPUREF_SERIALIZATION_PARAM_JSON_H_
#define NPUREF_SERIALIZATION_PARAM_JSON_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/param_info.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

std::vector<std::string_view> ParamInfoKeys();

// None if the field states nothing of it.
std::optional<ParamInfo> ReadParamInfo(const JsonField& field,
                                       const std::string& name);

// The fields that do not have their default.
Json ToJson(const ParamInfo& info);

// A file that extends the table of formats.
absl::StatusOr<std::vector<FormatWish>> LoadFormatTable(
    const std::string& path);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_PARAM_JSON_H_
