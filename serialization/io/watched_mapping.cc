#include "npuref/serialization/io/watched_mapping.h"

#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "npuref/base/job.h"

namespace npuref {
namespace {

// The handler may take the lock: a thread that holds it reads no mapped file.
struct Mappings {
  std::mutex mutex;
  std::map<void*, size_t> size_by_start;
  struct sigaction earlier_handler = {};
  std::atomic_flag has_passed_on;
};

Mappings& AllMappings() {
  static auto* const mappings = new Mappings();
  return *mappings;
}

// Puts zeros in the place of the mapping around `address`, if that is a job's.
bool ReplaceByZeros(void* address) {
  Mappings& mappings = AllMappings();
  const std::scoped_lock lock(mappings.mutex);
  auto around = mappings.size_by_start.upper_bound(address);
  if (around == mappings.size_by_start.begin()) return false;
  const auto [start, size] = *--around;
  const size_t offset =
      reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
  if (offset >= size || Job::Current() == nullptr) return false;
  Job::Current()->StopFor(Job::Stop::kInputShrank);
  return mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
              -1, 0) != MAP_FAILED;
}

void OnBusError(int number, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && ReplaceByZeros(info->si_addr)) return;
  // The earlier handler may in turn pass it back, so it gets one chance.
  Mappings& mappings = AllMappings();
  if (mappings.has_passed_on.test_and_set()) {
    signal(number, SIG_DFL);
  } else {
    sigaction(number, &mappings.earlier_handler, nullptr);
  }
  // A fault comes again by itself.
  if (!is_fault) raise(number);
}

// The program may have set a handler of its own since the last time.
void InstallHandler(Mappings& mappings) {
  struct sigaction ours = {};
  ours.sa_sigaction = OnBusError;
  ours.sa_flags = SA_SIGINFO;
  struct sigaction found = {};
  sigaction(SIGBUS, &ours, &found);
  if (found.sa_sigaction != OnBusError) mappings.earlier_handler = found;
}

void Unmap(void* start, size_t size) {
  Mappings& mappings = AllMappings();
  std::unique_lock lock(mappings.mutex);
  mappings.size_by_start.erase(start);
  lock.unlock();
  munmap(start, size);
}

}  // namespace

std::shared_ptr<const void> WatchMapping(void* start, size_t size) {
  std::shared_ptr<void> owner(start, [size](void* data) { Unmap(data, size); });
  Mappings& mappings = AllMappings();
  const std::scoped_lock lock(mappings.mutex);
  mappings.size_by_start[start] = size;
  if (Job::Current() != nullptr) InstallHandler(mappings);
  return owner;
}

}  // namespace npuref
