#include "npuref/model/name_flags.h"

#include <fnmatch.h>

#include <cstddef>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/format.h"

namespace npuref {

absl::StatusOr<FormatRequest> FormatRequest::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  FormatRequest request = {.format = std::string(text.substr(0, colon))};
  if (colon != std::string_view::npos) {
    NPUREF_ASSIGN_OR_RETURN(request.groups,
                            ParseInteger(text.substr(colon + 1)));
  }
  if (request.groups < 1) return Invalid("groups is ", request.groups);
  NPUREF_RETURN_IF_ERROR(Format::Parse(request.format).status());
  return request;
}

absl::StatusOr<Storage> FormatRequest::StorageFor(int axes) const {
  NPUREF_ASSIGN_OR_RETURN(const Format parsed, Format::Parse(format));
  Storage storage = {.format = format};
  // Frameworks keep their weights in these orders.
  if (!parsed.nd() && !parsed.formula().matrix && (axes == 4 || axes == 5))
    storage.origin = axes == 4 ? "NCHW" : "NCDHW";
  if (groups > 1) storage.options.groups = groups;
  return storage;
}

absl::StatusOr<NameFlags> NameFlags::Parse(
    const std::vector<std::string>& formats,
    const std::vector<std::string>& casts) {
  NameFlags parsed;
  // Adds a flag with its pattern, and returns the rest of its text.
  const auto add = [&](const std::string& text) {
    Flag& flag = parsed.flags_.emplace_back(Flag{.text = text});
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) return text;
    flag.pattern = text.substr(0, equals);
    return text.substr(equals + 1);
  };
  for (const std::string& text : formats) {
    const std::string value = add(text);
    if (!parsed.flags_.back().pattern)
      return Invalid(Quoted(text), " is not PATTERN=FORMAT");
    NPUREF_ASSIGN_OR_RETURN(parsed.flags_.back().format,
                            Within(Quoted(text), FormatRequest::Parse(value)));
  }
  for (const std::string& text : casts) {
    const std::string value = add(text);
    NPUREF_ASSIGN_OR_RETURN(parsed.flags_.back().type,
                            Within(Quoted(text), ParseDataType(value)));
  }
  return parsed;
}

absl::Status NameFlags::Apply(const std::string& name, int axes, DataType& type,
                              Storage& storage) {
  for (const Flag& flag : flags_) {
    // A name may have brackets of its own, so it also matches as it is.
    const bool matches =
        flag.pattern ? flag.pattern == name ||
                           fnmatch(flag.pattern->c_str(), name.c_str(), 0) == 0
                     : IsFloat(type);
    if (!matches) continue;
    matched_.insert(flag.text);
    if (flag.type) type = *flag.type;
    if (flag.format) {
      NPUREF_ASSIGN_OR_RETURN(storage, flag.format->StorageFor(axes));
    }
  }
  return absl::OkStatus();
}

absl::Status NameFlags::CheckMatched(
    const std::vector<std::string>& flags) const {
  for (const std::string& text : flags) {
    if (!matched_.contains(text))
      return Invalid(Quoted(text), " matches no tensor");
  }
  return absl::OkStatus();
}

}  // namespace npuref
