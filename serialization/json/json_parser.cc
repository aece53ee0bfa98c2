#include "npuref/serialization/json/json_parser.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <cstddef>
#include <cstdint>
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/serialization/json/unicode.h"

namespace npuref {
namespace {

// The library's own builder has no depth limit, lets a repeated key win
// silently, and takes quadratic time over the keys of an ordered object.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& root) : root_(root) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& /*text*/) override {
    return Add(value);
  }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(); }
  bool start_array(size_t /*size*/) override { return Open(); }

  bool key(std::string& name) override {
    if (!open_.back().seen.insert(name).second) {
      status = Invalid("key ", Quoted(name), " appears twice");
      return false;
    }
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override { return Close(std::move(open_.back().values)); }

  bool end_object() override {
    Container& done = open_.back();
    Json::object_t object;
    object.reserve(done.keys.size());
    for (size_t i = 0; i < done.keys.size(); ++i) {
      object.emplace_back(std::move(done.keys[i]), std::move(done.values[i]));
    }
    return Close(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    status = Invalid("not valid JSON: ", message.substr(0, 300));
    return false;
  }

  absl::Status status;

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
    absl::flat_hash_set<std::string> seen;
  };

  bool Add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      open_.back().values.push_back(std::move(value));
    }
    return true;
  }

  bool Open() {
    open_.emplace_back();
    if (open_.size() > kMaxJsonDepth)
      status = Invalid("JSON is nested more than ", kMaxJsonDepth, " deep");
    return status.ok();
  }

  bool Close(Json value) {
    open_.pop_back();
    return Add(std::move(value));
  }

  Json& root_;
  std::vector<Container> open_;
};

}  // namespace

bool SeemsJson(std::string_view text) {
  // The parser skips UTF-8's byte-order mark.
  const std::string_view start = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(text, "\xEF\xBB\xBF"));
  return HasUtf16Mark(text) || start.starts_with('{') || start.starts_with('/');
}

bool IsLongerJsonList(std::string_view text, int64_t items) {
  int64_t depth = 0;
  int64_t commas = 0;
  // The place of the last character of `mark`, or else the text's end.
  const auto end_of = [&](std::string_view mark, size_t from) {
    return std::min(text.find(mark, from), text.size()) + mark.size() - 1;
  };
  for (size_t i = 0; i < text.size() && commas < items; ++i) {
    switch (text[i]) {
      case '"':
        for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
        break;
      case '/':
        i = end_of(text.substr(i).starts_with("/*") ? "*/" : "\n", i + 2);
        break;
      case '\0':
        return false;
      case '{':
        if (depth == 0) return false;
        [[fallthrough]];
      case '[':
        ++depth;
        break;
      case '}':
      case ']':
        --depth;
        break;
      case ',':
        commas += depth == 1;
        break;
      default:
        break;
    }
  }
  return commas >= items;
}

absl::Status ParseJson(std::string_view text, Json& root) {
  if (text.size() > kMaxJsonBytes) {
    return Invalid(text.size(), " bytes of JSON exceed the limit of ",
                   kMaxJsonBytes);
  }
  std::string utf8;
  if (HasUtf16Mark(text)) {
    NPUREF_ASSIGN_OR_RETURN(utf8, Utf16ToUtf8(text));
    text = utf8;
  }
  const DefaultFloatMode float_mode;
  Builder builder(root);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return builder.status;
}

}  // namespace npuref
