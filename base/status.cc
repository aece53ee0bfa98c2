#include "npuref/base/status.h"

#include "absl/base/config.h"
#include "absl/strings/escaping.h"
#include "npuref/base/out_of_memory.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
// Abseil fills its table of errno's messages once, under the guard of a static.
// Its library is not instrumented, so the sanitizer cannot see that guard.
extern "C" const char* __tsan_default_suppressions() {
  return "race:libabsl_strerror.so";
}
#endif

namespace npuref {

absl::Status Within(std::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string message = absl::StrCat(place, ": ", status.message());
  if (IsOutOfMemory(status)) return OutOfMemory(message);
  return absl::Status(status.code(), message);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace npuref
