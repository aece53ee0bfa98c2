#include "npuref/model/name_pattern.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "npuref/base/status.h"

namespace npuref {

absl::StatusOr<NamePattern> NamePattern::Parse(std::string_view text) {
  constexpr size_t kNone = std::string_view::npos;
  NamePattern pattern;
  pattern.text_ = text;
  size_t captures = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (const size_t brace = rest.find_first_of("{}"); brace != 0) {
      pattern.tokens_.push_back(
          {.choices = {std::string(rest.substr(0, brace))}});
      rest.remove_prefix(std::min(brace, rest.size()));
      continue;
    }
    const size_t end = rest.find_first_of("{}", 1);
    if (rest[0] != '{' || end == kNone || rest[end] != '}')
      return Invalid("the braces of ", Quoted(text), " are not in pairs");
    const std::string_view inside = rest.substr(1, end - 1);
    const size_t colon = inside.find(':');
    Token token = {.capture = std::string(inside.substr(0, colon))};
    if (token.capture.empty() || absl::StrContains(token.capture, '|'))
      return Invalid(Quoted(text),
                     " has a capture without a name: write {x} or {x:a|b}");
    if (++captures > kMostCaptures)
      return Invalid(Quoted(text), " has more than ", kMostCaptures,
                     " captures");
    if (colon != kNone)
      token.choices = absl::StrSplit(inside.substr(colon + 1), '|');
    pattern.tokens_.push_back(std::move(token));
    rest.remove_prefix(end + 1);
  }
  return pattern;
}

std::set<std::string> NamePattern::CaptureNames() const {
  std::set<std::string> names;
  for (const Token& token : tokens_) {
    if (!token.capture.empty()) names.insert(token.capture);
  }
  return names;
}

bool NamePattern::RepeatsACapture() const {
  const auto captures = std::ranges::count_if(
      tokens_, [](const Token& token) { return !token.capture.empty(); });
  return std::cmp_not_equal(captures, CaptureNames().size());
}

std::vector<std::vector<bool>> NamePattern::MatchingTails(
    std::string_view name) const {
  std::vector<std::vector<bool>> tails(tokens_.size() + 1,
                                       std::vector<bool>(name.size() + 1));
  tails.back().back() = true;
  for (size_t token = tokens_.size(); token-- > 0;) {
    const std::vector<std::string>& choices = tokens_[token].choices;
    bool rest_matches_later = false;
    for (size_t end = name.size() + 1; end-- > 0;) {
      const bool rest_matches = tails[token + 1][end];
      rest_matches_later |= rest_matches;
      if (choices.empty()) tails[token][end] = rest_matches_later;
      if (!rest_matches) continue;
      for (const std::string& choice : choices) {
        if (name.substr(0, end).ends_with(choice))
          tails[token][end - choice.size()] = true;
      }
    }
  }
  return tails;
}

std::optional<Captures> NamePattern::Match(std::string_view name) const {
  // Most names fail here, which costs little.
  const auto is_in_name = [&](const std::string& text) {
    return absl::StrContains(name, text);
  };
  for (const Token& token : tokens_) {
    if (!token.choices.empty() &&
        std::ranges::none_of(token.choices, is_in_name))
      return std::nullopt;
  }

  const std::vector<std::vector<bool>> tails = MatchingTails(name);
  if (!tails[0][0]) return std::nullopt;
  Captures captures;
  size_t start = 0;
  for (size_t i = 0; i < tokens_.size(); ++i) {
    const Token& token = tokens_[i];
    size_t end = name.size();
    if (token.choices.empty()) {
      while (!tails[i + 1][end]) --end;
    } else {
      const auto fits = [&](const std::string& choice) {
        return name.substr(start).starts_with(choice) &&
               tails[i + 1][start + choice.size()];
      };
      end = start + std::ranges::find_if(token.choices, fits)->size();
    }
    if (!token.capture.empty())
      captures[token.capture] = name.substr(start, end - start);
    start = end;
  }
  return captures;
}

std::string NamePattern::Fill(const Captures& captures) const {
  std::string name;
  for (const Token& token : tokens_)
    name +=
        token.capture.empty() ? token.choices[0] : captures.at(token.capture);
  return name;
}

}  // namespace npuref
