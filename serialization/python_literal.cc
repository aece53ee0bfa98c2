#include "npuref/serialization/python_literal.h"

#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Json> Whole() {
    NPUREF_ASSIGN_OR_RETURN(Json value, Value(0));
    // As in Python, a tuple needs no brackets at the top.
    if (Take(",")) {
      NPUREF_ASSIGN_OR_RETURN(Json items, Items("", 0));
      items.insert(items.begin(), std::move(value));
      return items;
    }
    if (!Take("")) return Unexpected("its end");
    return value;
  }

 private:
  static constexpr int kMaxDepth = 16;
  static constexpr size_t kMaxKeys = 1000;

  // An empty mark is the end of the text.
  bool Take(std::string_view mark) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return mark.empty() ? rest_.empty() : absl::ConsumePrefix(&rest_, mark);
  }

  absl::Status Unexpected(std::string_view wanted) const {
    if (rest_.empty()) return Invalid("it ends where ", wanted, " should be");
    return Invalid("expected ", wanted, " at ", Quoted(rest_.substr(0, 20)));
  }

  absl::StatusOr<Json> Value(int depth) {
    if (depth > kMaxDepth)
      return Invalid("it is nested more than ", kMaxDepth, " deep");
    if (Take("(")) return InParentheses(depth + 1);
    if (Take("[")) return Items("]", depth + 1);
    if (Take("{")) return Dict(depth + 1);
    return StartsText() ? Text() : Word();
  }

  // Without a comma they make no tuple.
  absl::StatusOr<Json> InParentheses(int depth) {
    if (Take(")")) return Json::array();
    NPUREF_ASSIGN_OR_RETURN(Json first, Value(depth));
    if (Take(")")) return first;
    if (!Take(",")) return Unexpected("a comma or )");
    NPUREF_ASSIGN_OR_RETURN(Json items, Items(")", depth));
    items.insert(items.begin(), std::move(first));
    return items;
  }

  absl::StatusOr<Json> Items(std::string_view closer, int depth) {
    Json items = Json::array();
    while (!Take(closer)) {
      NPUREF_ASSIGN_OR_RETURN(Json item, Value(depth));
      items.push_back(std::move(item));
      if (Take(closer)) break;
      if (!Take(",")) return Unexpected("a comma");
    }
    return items;
  }

  absl::StatusOr<Json> Dict(int depth) {
    Json dict = Json::object();
    while (!Take("}")) {
      NPUREF_ASSIGN_OR_RETURN(const Json key, Value(depth));
      if (!key.is_string() || !Take(":"))
        return Unexpected("a string and a colon");
      if (dict.size() == kMaxKeys)
        return Invalid("a dict may have ", kMaxKeys, " keys");
      NPUREF_ASSIGN_OR_RETURN(dict[key.get<std::string>()], Value(depth));
      if (Take("}")) break;
      if (!Take(",")) return Unexpected("a comma or }");
    }
    return dict;
  }

  bool StartsText() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.starts_with('\'') || rest_.starts_with('"');
  }

  // Texts that follow each other are one.
  absl::StatusOr<Json> Text() {
    std::string text;
    while (StartsText()) {
      const char quote = rest_[0];
      rest_.remove_prefix(1);
      for (; !rest_.empty() && rest_[0] != quote; rest_.remove_prefix(1)) {
        if (rest_[0] == '\\' && rest_.size() > 1) rest_.remove_prefix(1);
        text += rest_[0];
      }
      if (rest_.empty()) return Unexpected("a closing quote");
      rest_.remove_prefix(1);
    }
    return Json(std::move(text));
  }

  // A spreadsheet writes True and False in capitals.
  absl::StatusOr<Json> Word() {
    const std::string_view word =
        rest_.substr(0, rest_.find_first_of(" \t\r\n,:()[]{}"));
    Json value;
    int64_t whole = 0;
    double number = 0;
    if (absl::EqualsIgnoreCase(word, "True") ||
        absl::EqualsIgnoreCase(word, "False")) {
      value = absl::EqualsIgnoreCase(word, "True");
    } else if (absl::SimpleAtoi(word, &whole)) {
      value = whole;
    } else if (absl::SimpleAtod(word, &number)) {
      value = JsonOfReal(number);
    } else if (word != "None") {
      return Unexpected("a value");
    }
    rest_.remove_prefix(word.size());
    return value;
  }

  std::string_view rest_;
};

}  // namespace

Json JsonOfReal(double number) {
  if (std::isfinite(number)) return number;
  if (std::isnan(number)) return "nan";
  return number < 0 ? "-inf" : "inf";
}

absl::StatusOr<Json> ParsePythonLiteral(std::string_view text) {
  const DefaultFloatMode float_mode;
  return LiteralParser(text).Whole();
}

}  // namespace npuref
