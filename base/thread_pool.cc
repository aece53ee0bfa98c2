#include "npuref/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "npuref/base/job.h"

namespace npuref {
namespace {

int UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

// Highway has a pool, but the locked package lacks a header that it includes.
class ThreadPool::Workers {
 public:
  ~Workers() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // Calls work(0), and work(i) on those of the next `count` - 1 threads that
  // wake before it returns. An exception from any of them is thrown here.
  void Run(int count, absl::FunctionRef<void(int)> work) {
    std::unique_lock lock(mutex_);
    if (work_ != nullptr) {
      lock.unlock();
      return work(0);
    }
    Grow(count - 1);
    work_ = &work;
    next_worker_ = 1;
    worker_limit_ = count;
    wake_.notify_all();
    Work(0, lock);
    worker_limit_ = 0;
    const auto all_done = [&] { return running_ == 0; };
    while (!done_.wait_for(lock, std::chrono::milliseconds(50), all_done)) {
      lock.unlock();
      PollStopCheck();
      lock.lock();
    }
    work_ = nullptr;
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

 private:
  void Grow(size_t count) {
    try {
      while (threads_.size() < count)
        threads_.emplace_back([this] { Serve(); });
    } catch (const std::system_error&) {
      return;  // Fewer threads do the same work.
    }
  }

  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock,
                 [&] { return stopping_ || next_worker_ < worker_limit_; });
      if (stopping_) return;
      Work(next_worker_++, lock);
    }
  }

  void Work(int worker, std::unique_lock<std::mutex>& lock) {
    ++running_;
    lock.unlock();
    std::exception_ptr thrown;
    try {
      (*work_)(worker);
    } catch (...) {
      thrown = std::current_exception();
    }
    lock.lock();
    if (thrown) thrown_ = thrown;
    if (--running_ == 0) done_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  std::vector<std::thread> threads_;
  const absl::FunctionRef<void(int)>* work_ = nullptr;
  int next_worker_ = 0;
  int worker_limit_ = 0;
  int running_ = 0;
  bool stopping_ = false;
  std::exception_ptr thrown_;
};

ThreadPool::ThreadPool(int threads)
    : threads_(
          std::clamp(threads > 0 ? threads : UsableCores(), 1, kMaxThreads)),
      workers_(std::make_unique<Workers>()) {}

ThreadPool::~ThreadPool() = default;

void ParallelFor(ThreadPool* pool, int64_t tasks,
                 absl::FunctionRef<void(int64_t, int)> run) {
  std::atomic<int64_t> next = 0;
  Job* const job = Job::Current();
  const auto work = [&](int worker) {
    const Job::Membership membership(job);
    for (int64_t task = next++; task < tasks; task = next++) {
      LeaveIfStopped();
      run(task, worker);
    }
  };
  const int64_t workers = std::min<int64_t>(tasks, ThreadCount(pool));
  if (workers <= 1) return work(0);
  pool->workers_->Run(static_cast<int>(workers), work);
  LeaveIfStopped();
}

absl::Status TryParallelFor(ThreadPool* pool, int64_t tasks,
                            absl::FunctionRef<absl::Status(int64_t, int)> run) {
  std::mutex mutex;
  std::atomic<int64_t> first_failed = tasks;
  absl::Status error;
  ParallelFor(pool, tasks, [&](int64_t task, int worker) {
    if (task > first_failed) return;
    absl::Status status = run(task, worker);
    if (status.ok()) return;
    const std::scoped_lock lock(mutex);
    if (task < first_failed) {
      first_failed = task;
      error = std::move(status);
    }
  });
  return error;
}

}  // namespace npuref
