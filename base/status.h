// Making errors, adding their place, and passing them up.

#ifndef NPUREF_BASE_STATUS_H_
#define NPUREF_BASE_STATUS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace npuref {

// An InvalidArgument error whose message is the pieces joined.
template <typename... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// Puts "`place`: " before an error's message. OK stays OK.
absl::Status Within(std::string_view place, const absl::Status& status);

template <typename T>
absl::StatusOr<T> Within(std::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Within(place, result.status());
}

// A user's text for a message: in quotes, on one line, and cut if very long.
std::string Quoted(std::string_view text);

}  // namespace npuref

#define NPUREF_RETURN_IF_ERROR(...)                                      \
  do {                                                                   \
    if (absl::Status npuref_status = (__VA_ARGS__); !npuref_status.ok()) \
      return npuref_status;                                              \
  } while (false)

#define NPUREF_ASSIGN_OR_RETURN(target, ...) \
  NPUREF_ASSIGN_AT_LINE(__LINE__, target, __VA_ARGS__)
#define NPUREF_ASSIGN_AT_LINE(line, target, ...) \
  NPUREF_ASSIGN_THROUGH(line, target, __VA_ARGS__)
#define NPUREF_ASSIGN_THROUGH(line, target, ...)                     \
  auto result_##line = (__VA_ARGS__);                                \
  if (!result_##line.ok()) return std::move(result_##line).status(); \
  target = *std::move(result_##line)

#endif  // NPUREF_BASE_STATUS_H_
