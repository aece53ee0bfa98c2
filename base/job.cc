#include "npuref/base/job.h"

#include <chrono>
#include <utility>

namespace npuref {
namespace {

using Clock = std::chrono::steady_clock;

struct StoppedJob {};

thread_local Job* current_job = nullptr;
thread_local int (*stop_check)() = nullptr;
thread_local Clock::time_point next_stop_check;

}  // namespace

absl::Status Job::Run(absl::FunctionRef<absl::Status()> work) {
  Job own;
  Job& job = current_job != nullptr ? *current_job : own;
  const Membership membership(&job);
  try {
    absl::Status status = work();
    if (!job.IsStopped()) return status;
  } catch (const StoppedJob&) {
    // The reason is in the job.
  }
  if (job.stop_ == Stop::kAsked) return absl::CancelledError("it was stopped");
  return absl::DataLossError(
      "an input file shrank or failed while it was being read");
}

Job* Job::Current() { return current_job; }

Job::Membership::Membership(Job* job)
    : earlier_(std::exchange(current_job, job)) {}

Job::Membership::~Membership() { current_job = earlier_; }

void Job::AddSource(FileId file) {
  const std::scoped_lock lock(mutex_);
  sources_.insert(file);
}

void Job::AllowReplacing(FileId file) {
  const std::scoped_lock lock(mutex_);
  replaceable_.insert(file);
}

bool Job::MustKeep(FileId file) const {
  const std::scoped_lock lock(mutex_);
  return sources_.contains(file) && !replaceable_.contains(file);
}

void SetStopCheck(int (*check)()) { stop_check = check; }

void PollStopCheck() {
  Job* const job = current_job;
  if (job == nullptr || stop_check == nullptr || job->IsStopped()) return;
  const Clock::time_point now = Clock::now();
  if (now < next_stop_check) return;
  next_stop_check = now + std::chrono::milliseconds(100);
  // The check may start a job of its own.
  const Job::Membership none(nullptr);
  if (stop_check() != 0) job->StopFor(Job::Stop::kAsked);
}

void LeaveIfStopped() {
  PollStopCheck();
  if (current_job != nullptr && current_job->IsStopped()) throw StoppedJob();
}

}  // namespace npuref
