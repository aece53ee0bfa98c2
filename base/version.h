// The library's version. The wheel and the release archive read it from here.

#ifndef NPUREF_BASE_VERSION_H_
#define NPUREF_BASE_VERSION_H_

#include <string_view>

namespace npuref {

inline constexpr std::string_view kVersion = "0.2.0";

}  // namespace npuref

#endif  // NPUREF_BASE_VERSION_H_
