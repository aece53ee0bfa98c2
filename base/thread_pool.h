// Sharing tasks over threads.

#ifndef NPUREF_BASE_THREAD_POOL_H_
#define NPUREF_BASE_THREAD_POOL_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace npuref {

// Threads that functions of this library may share their work over. They take
// a `ThreadPool*`, where null means the calling thread alone. No result depends
// on the number of threads.
//
// A pool may be used from several threads, and from inside its own tasks: a
// call that finds it busy runs on the calling thread.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 64;

  // `threads` counts the caller, and is cut to kMaxThreads. 0 or less means one
  // for each core that the process may use. They start when first needed.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  int threads() const { return threads_; }

 private:
  friend void ParallelFor(ThreadPool* pool, int64_t tasks,
                          absl::FunctionRef<void(int64_t, int)> run);
  class Workers;
  int threads_;
  std::unique_ptr<Workers> workers_;
};

inline int ThreadCount(const ThreadPool* pool) {
  return pool == nullptr ? 1 : pool->threads();
}

// Calls run(task, worker) for each task in [0, tasks). Calls that overlap in
// time have different workers, all below min(tasks, ThreadCount(pool)).
void ParallelFor(ThreadPool* pool, int64_t tasks,
                 absl::FunctionRef<void(int64_t, int)> run);

// The same for tasks that can fail. Returns the error of the lowest task that
// failed; later tasks may be skipped.
absl::Status TryParallelFor(ThreadPool* pool, int64_t tasks,
                            absl::FunctionRef<absl::Status(int64_t, int)> run);

}  // namespace npuref

#endif  // NPUREF_BASE_THREAD_POOL_H_
