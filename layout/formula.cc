#include "npuref/layout/formula.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

using Op = Formula::Op;

constexpr int64_t kLargestNumber = int64_t{1} << 24;
constexpr int kDeepestNesting = 16;

constexpr std::pair<std::string_view, Size> kSizeNames[] = {
    {"C0", Size::kC0},          {"H0", Size::kH0},
    {"O", Size::kGroupOutputs}, {"E", Size::kGroupsPerFilter},
    {"I", Size::kInputSize},    {"HS", Size::kHiddenSize}};

std::string_view TakeWhile(std::string_view& text,
                           bool (*take)(unsigned char)) {
  const std::string_view taken =
      text.substr(0, std::ranges::find_if_not(text, take) - text.begin());
  text.remove_prefix(taken.size());
  return taken;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { formula_.text = text; }

  absl::StatusOr<Formula> Run() && {
    formula_.matrix = Take("...");
    if (formula_.matrix && !Take(",")) return Expected("a comma");
    do {
      if (formula_.axes.full()) return Invalid("more than ", kMaxRank, " axes");
      NPUREF_ASSIGN_OR_RETURN(const int axis, Axis(0));
      formula_.axes.push_back(axis);
    } while (Take(","));
    if (!rest_.empty()) return Expected("a comma or the end");
    formula_.matrix |= formula_.Uses('R');
    const std::string_view allowed = formula_.matrix ? "RC" : "NCDHW";
    for (const Formula::Term& term : formula_.terms) {
      if (term.op == Op::kAxis && !absl::StrContains(allowed, term.letter)) {
        return Invalid("axis ", std::string(1, term.letter), " is not one of ",
                       allowed);
      }
    }
    return std::move(formula_);
  }

 private:
  char Peek() {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool Take(std::string_view token) {
    Peek();
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::Status Expected(std::string_view what) const {
    return Invalid("expected ", what, " at ",
                   rest_.empty() ? "the end" : Quoted(rest_));
  }

  absl::StatusOr<int> Add(const Formula::Term& term) {
    auto& terms = formula_.terms;
    const int index =
        static_cast<int>(std::ranges::find(terms, term) - terms.begin());
    if (index < terms.size()) return index;
    if (terms.full())
      return Invalid("more than ", Formula::kMaxTerms, " terms");
    terms.push_back(term);
    return index;
  }

  absl::StatusOr<int> Axis(int depth) {
    if (depth > kDeepestNesting) return Invalid("too many nested brackets");
    NPUREF_ASSIGN_OR_RETURN(int merged, Factor(depth));
    while (Peek() == '(' || absl::ascii_isalpha(Peek())) {
      NPUREF_ASSIGN_OR_RETURN(const int next, Factor(depth));
      NPUREF_ASSIGN_OR_RETURN(merged,
                              Add({.op = Op::kMerge, .a = merged, .b = next}));
    }
    return merged;
  }

  absl::StatusOr<int> Factor(int depth) {
    int term = 0;
    if (Take("(")) {
      NPUREF_ASSIGN_OR_RETURN(term, Axis(depth + 1));
      if (!Take(")")) return Expected("a closing bracket");
    } else if (absl::ascii_isalpha(Peek())) {
      NPUREF_ASSIGN_OR_RETURN(
          term, Add({.op = Op::kAxis, .letter = absl::ascii_toupper(Peek())}));
      rest_.remove_prefix(1);
    } else {
      return Expected("an axis letter");
    }
    while (true) {
      const Op op = Take("/")   ? Op::kDiv
                    : Take("%") ? Op::kMod
                    : Take("|") ? Op::kGap
                                : Op::kAxis;
      if (op == Op::kAxis) return term;
      NPUREF_ASSIGN_OR_RETURN(term, Sized({.op = op, .a = term}));
    }
  }

  absl::StatusOr<int> Sized(Formula::Term term) {
    Peek();
    std::string_view after = rest_;
    const std::string_view word = TakeWhile(after, absl::ascii_isalnum);
    for (const auto& [name, size] : kSizeNames) {
      if (absl::EqualsIgnoreCase(word, name)) term.size = size;
    }
    if (term.size == Size::kNumber &&
        (!absl::SimpleAtoi(word, &term.number) || term.number < 1 ||
         term.number > kLargestNumber)) {
      return Expected("C0, H0 or a size from 1 to 2^24");
    }
    rest_ = after;
    return Add(term);
  }

  std::string_view rest_;
  Formula formula_;
};

// How a oneDNN tag names the axes: `letters[i]` stands for `axes[i]`.
struct TagAlphabet {
  // Of a tag that starts with these letters, one for each axis.
  static TagAlphabet Of(std::string_view outer) {
    if (outer.find_first_of("aA") == std::string_view::npos)
      return outer.size() < 4
                 ? TagAlphabet()
                 : TagAlphabet{.letters = "ncdhwoi", .axes = "NCDHWNC"};
    // In a letter tag, a, b, ... are the logical axes. These are a formula's
    // names for those of a shape of each rank.
    constexpr std::string_view kAxesByRank[] = {"",    "",     "RC",
                                                "CHW", "NCHW", "NCDHW"};
    const std::string_view axes =
        outer.size() < std::size(kAxesByRank) ? kAxesByRank[outer.size()] : "";
    return {.letters = std::string_view("abcde").substr(0, axes.size()),
            .axes = axes};
  }

  // 0 for another letter.
  char AxisOf(char letter) const {
    const size_t index = letters.find(absl::ascii_tolower(letter));
    return index == std::string_view::npos ? '\0' : axes[index];
  }

  std::string_view letters;
  std::string_view axes;
};

}  // namespace

absl::StatusOr<Formula> Formula::Parse(std::string_view text) {
  return Parser(text).Run();
}

bool Formula::Uses(Size size) const {
  return std::ranges::any_of(terms,
                             [&](const Term& t) { return t.size == size; });
}

bool Formula::Uses(char letter) const {
  return std::ranges::any_of(terms,
                             [&](const Term& t) { return t.letter == letter; });
}

std::string FormulaOfTag(std::string_view tag) {
  const std::string_view outer = TakeWhile(tag, absl::ascii_isalpha);
  const TagAlphabet alphabet = TagAlphabet::Of(outer);
  // What is left of each axis after the blocks seen so far.
  std::map<char, std::string> left;
  for (const char letter : outer) {
    const char axis = alphabet.AxisOf(letter);
    if (axis == 0 || !left.emplace(axis, std::string(1, axis)).second)
      return "";
  }
  std::vector<std::pair<char, std::string_view>> blocks;
  while (!tag.empty() && blocks.size() < kMaxRank) {
    const std::string_view size = TakeWhile(tag, absl::ascii_isdigit);
    if (size.empty() || tag.empty() || !left.contains(alphabet.AxisOf(tag[0])))
      return "";
    blocks.emplace_back(alphabet.AxisOf(tag[0]), size);
    tag.remove_prefix(1);
  }
  if (!tag.empty()) return "";
  std::vector<std::string> axes(outer.size() + blocks.size());
  for (size_t i = blocks.size(); i-- > 0;) {
    const auto& [axis, size] = blocks[i];
    axes[outer.size() + i] = absl::StrCat(left[axis], "%", size);
    absl::StrAppend(&left[axis], "/", size);
  }
  for (size_t i = 0; i < outer.size(); ++i)
    axes[i] = left[alphabet.AxisOf(outer[i])];
  return absl::StrJoin(axes, ", ");
}

}  // namespace npuref
