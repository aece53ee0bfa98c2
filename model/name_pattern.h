// The patterns by which a recipe matches tensors' names, and makes new ones.

#ifndef NPUREF_MODEL_NAME_PATTERN_H_
#define NPUREF_MODEL_NAME_PATTERN_H_

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace npuref {

// The text that each capture took, by the capture's name.
using Captures = std::map<std::string, std::string>;

// A text in which "{x}" stands for any text, the longest that fits, and
// "{x:a|b|}" for the first of those texts that fits.
class NamePattern {
 public:
  static constexpr size_t kMostCaptures = 32;

  static absl::StatusOr<NamePattern> Parse(std::string_view text);

  const std::string& text() const { return text_; }
  std::set<std::string> CaptureNames() const;
  // Match needs a pattern for which this is false.
  bool RepeatsACapture() const;

  // Takes time in proportion to the name's length, whatever the pattern.
  std::optional<Captures> Match(std::string_view name) const;
  // `captures` must have each of CaptureNames().
  std::string Fill(const Captures& captures) const;

 private:
  struct Token {
    // Empty for plain text, which is the only choice.
    std::string capture;
    // Empty for any text.
    std::vector<std::string> choices;
  };

  // For each token and each place in the name, whether the tokens from that one
  // on match the name from that place on.
  std::vector<std::vector<bool>> MatchingTails(std::string_view name) const;

  std::string text_;
  std::vector<Token> tokens_;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_NAME_PATTERN_H_
