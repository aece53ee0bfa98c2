// Shows the progress of a long job on a terminal.

#ifndef NPUREF_CLI_PROGRESS_LINE_H_
#define NPUREF_CLI_PROGRESS_LINE_H_

#include <chrono>
#include <string>
#include <utility>

#include "npuref/base/progress.h"

namespace npuref {

// Draws a job's progress on standard error, if that is a terminal and the job
// lasts, and wipes it at the end.
class ProgressLine {
 public:
  explicit ProgressLine(std::string label) : label_(std::move(label)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // It must not outlive this.
  Progress Callback();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPause{200};

  std::string label_;
  Clock::time_point next_ = Clock::now() + kPause;
  bool drawn_ = false;
};

}  // namespace npuref

#endif  // NPUREF_CLI_PROGRESS_LINE_H_
