// The table of storage formats, and their names.

#ifndef NPUREF_LAYOUT_FORMAT_H_
#define NPUREF_LAYOUT_FORMAT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/layout/formula.h"
#include "npuref/layout/storage.h"

namespace npuref {

enum class Family : uint8_t {
  kPlain,
  kMatrix,
  kFeatureMap,
  kFilter,
  kRecurrent,
  kCustom
};

std::string_view Name(Family family);

struct FormatEntry {
  std::string_view name;
  // GraphEngine's number, or -1.
  int number;
  Family family;
  std::string_view formula;
  std::string_view aliases;
  // The C0 that the formula has built in, or 0.
  int fixed_c0 = 0;
  // Replaces `formula` when there are groups.
  std::string_view grouped_formula;
};

std::span<const FormatEntry> FormatTable();

// The name that GraphEngine has for a format's number, or nothing. It also
// knows some that the table has no entry for: NC, CN and NCL, which are other
// names of ND, and blocked ones whose layout is not published.
std::string_view NameOfFormatNumber(int64_t number);

struct NumericOption {
  std::string_view name;
  std::optional<int64_t> FormatOptions::* value;
  int64_t most;
};

// The limits on C0 and groups are those of the format integer's fields.
inline constexpr NumericOption kNumericOptions[] = {
    {"c0", &FormatOptions::c0, 1 << 14},
    {"h0", &FormatOptions::h0, 1 << 14},
    {"groups", &FormatOptions::groups, 65535},
    {"input_size", &FormatOptions::input_size, kMaxElements},
    {"hidden_size", &FormatOptions::hidden_size, kMaxElements},
};

// A format of the table or of the user's, with the options given so far.
class Format {
 public:
  // Takes what Storage::format does. A format integer brings its own options.
  static absl::StatusOr<Format> Parse(std::string_view text);

  const FormatEntry& entry() const;
  std::string_view name() const { return entry().name; }
  bool plain() const { return entry().family == Family::kPlain; }
  bool nd() const { return name() == "ND"; }
  const Formula& formula() const;
  const FormatOptions& options() const { return options_; }

  // GraphEngine's packed integer for the format, its groups and its C0, if it
  // has one.
  std::optional<int64_t> Number() const;

  // Gives each option to those of `formats` that it applies to. Fails if one is
  // out of range, applies to none, or conflicts with a format integer.
  static absl::Status Apply(const FormatOptions& options,
                            std::span<Format> formats);

 private:
  struct Definition;
  static absl::StatusOr<Format> FromNumber(int64_t number);
  static absl::StatusOr<Format> FromFormula(std::string_view text);
  static const Format* Find(std::string_view name);
  bool Takes(std::optional<int64_t> FormatOptions::* option) const;

  std::shared_ptr<const Definition> definition_;
  FormatOptions options_;
};

// Whether it names a format that has convolution groups.
bool TakesGroups(std::string_view format);

}  // namespace npuref

#endif  // NPUREF_LAYOUT_FORMAT_H_
