// A job is one call of a front, such as a command, on all the threads that
// share it. It can be stopped, and it remembers the files that it has read, so
// that it never replaces one of them.

#ifndef NPUREF_BASE_JOB_H_
#define NPUREF_BASE_JOB_H_

#include <atomic>
#include <compare>
#include <cstdint>
#include <mutex>
#include <set>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace npuref {

// The same for every path that leads to one file.
struct FileId {
  auto operator<=>(const FileId&) const = default;

  uint64_t device;
  uint64_t inode;
};

class Job {
 public:
  enum class Stop : uint8_t { kNo, kAsked, kInputShrank };

  // Runs `work` as a job, or as a part of the one that this thread is in. If
  // the job is stopped, that is its error, whatever `work` returns.
  static absl::Status Run(absl::FunctionRef<absl::Status()> work);

  template <typename T>
  static absl::StatusOr<T> RunFor(absl::FunctionRef<absl::StatusOr<T>()> work) {
    absl::StatusOr<T> result;
    absl::Status status = Run([&] { return (result = work()).status(); });
    if (!status.ok()) return status;
    return result;
  }

  // Null if this thread is in none.
  static Job* Current();

  // While it lives, this thread is in that job. Null is none.
  class Membership {
   public:
    explicit Membership(Job* job);
    Membership(const Membership&) = delete;
    Membership& operator=(const Membership&) = delete;
    ~Membership();

   private:
    Job* const earlier_;
  };

  // A signal handler may call it.
  void StopFor(Stop reason) { stop_ = reason; }
  bool IsStopped() const { return stop_ != Stop::kNo; }

  void AddSource(FileId file);
  // For a job that is meant to work in place.
  void AllowReplacing(FileId file);
  bool MustKeep(FileId file) const;

 private:
  std::atomic<Stop> stop_ = Stop::kNo;
  mutable std::mutex mutex_;
  std::set<FileId> sources_;
  std::set<FileId> replaceable_;
};

// Jobs that this thread starts call `check` on it, about ten times a second,
// and stop if that gives anything but 0. Null ends this.
void SetStopCheck(int (*check)());

// Calls this thread's check, if that is due.
void PollStopCheck();

// The same, and then leaves a stopped job by an exception that Job::Run
// catches. Any loop that can take long calls it.
void LeaveIfStopped();

}  // namespace npuref

#endif  // NPUREF_BASE_JOB_H_
