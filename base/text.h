// Types, shapes and rounding modes as users write them. Names ignore case, and
// every parser fails with InvalidArgument, quoting the text.

#ifndef NPUREF_BASE_TEXT_H_
#define NPUREF_BASE_TEXT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"

namespace npuref {

// Takes numpy's and ml_dtypes' names, GraphEngine's ("DT_FLOAT16") and the
// usual short ones ("fp16", "half").
absl::StatusOr<DataType> ParseDataType(std::string_view text);

// The index of `text` among `names`. `what` says what they are names of.
absl::StatusOr<int> FindName(std::string_view what, std::string_view text,
                             std::span<const std::string_view> names);

// The same for an enumeration that counts from 0.
template <typename Enum>
absl::StatusOr<Enum> ParseChoice(std::string_view what, std::string_view text,
                                 std::span<const std::string_view> names) {
  const absl::StatusOr<int> index = FindName(what, text, names);
  if (!index.ok()) return index.status();
  return static_cast<Enum>(*index);
}

absl::StatusOr<Rounding> ParseRounding(std::string_view text);
std::string_view Name(Rounding rounding);

absl::StatusOr<int64_t> ParseInteger(std::string_view text);

// Takes "2,3,4", "[2, 3, 4]", "(3,)" and "[]". Entries may be negative.
absl::StatusOr<Shape> ParseList(std::string_view text);

// "[2, 3, 4]".
std::string ToString(const Shape& shape);

// Whether `name` is one of the space-separated `words`.
bool IsOneOf(std::string_view name, std::string_view words);

}  // namespace npuref

#endif  // NPUREF_BASE_TEXT_H_
