#include "npuref/cli/progress_line.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>

namespace npuref {

ProgressLine::~ProgressLine() {
  if (drawn_) std::fputs("\r\x1B[K", stderr);
}

Progress ProgressLine::Callback() {
  if (isatty(STDERR_FILENO) == 0) return nullptr;
  return [this](int64_t done, int64_t total) {
    if (Clock::now() < next_ || total <= 0) return;
    next_ = Clock::now() + kPause;
    drawn_ = true;
    constexpr int kWidth = 30;
    const double share =
        std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
    const std::string bar(static_cast<size_t>(share * kWidth), '#');
    std::fprintf(stderr, "\r%s [%-*s] %3.0f%%", label_.c_str(), kWidth,
                 bar.c_str(), 100 * share);
  };
}

}  // namespace npuref
