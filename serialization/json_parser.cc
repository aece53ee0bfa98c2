#include "npuref/serialization/json_parser.h"

#include <iconv.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "nlohmann/json.hpp"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

// JSON starts with an ASCII character, so its first two bytes tell.
const char* Utf16Encoding(std::string_view text) {
  if (text.size() < 2) return nullptr;
  if (text.starts_with("\xFF\xFE") || (text[0] != 0 && text[1] == 0))
    return "UTF-16LE";
  if (text.starts_with("\xFE\xFF") || (text[0] == 0 && text[1] != 0))
    return "UTF-16BE";
  return nullptr;
}

absl::StatusOr<std::string> ToUtf8(std::string_view text,
                                   const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Invalid("this system cannot read ", encoding,
                   "; save the file as UTF-8");
  }
  std::string utf8(text.size() * 3 / 2, '\0');
  char* in = const_cast<char*>(text.data());
  char* out = utf8.data();
  size_t in_left = text.size();
  size_t out_left = utf8.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0)
    return Invalid("not valid ", encoding, " at byte ", text.size() - in_left);
  utf8.resize(utf8.size() - out_left);
  return utf8;
}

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

absl::Status ParseJson(std::string_view text, Json& root) {
  if (text.size() > kMaxJsonBytes) {
    return Invalid(text.size(), " bytes of JSON exceed the limit of ",
                   kMaxJsonBytes);
  }
  std::string utf8;
  if (const char* encoding = Utf16Encoding(text)) {
    NPUREF_ASSIGN_OR_RETURN(utf8, ToUtf8(text, encoding));
    text = utf8;
  }
  const DefaultFloatMode float_mode;
  Builder builder(root);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return builder.status;
}

}  // namespace npuref
