// How a long job tells its caller of its progress, and of its warnings.

#ifndef NPUREF_BASE_PROGRESS_H_
#define NPUREF_BASE_PROGRESS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace npuref {

// Told how much of a long job is done, from any thread but one at a time. It
// may be empty.
using Progress = std::function<void(int64_t done, int64_t total)>;

// What a job that succeeded wants its user to know, a line each.
using Warnings = std::vector<std::string>;

}  // namespace npuref

#endif  // NPUREF_BASE_PROGRESS_H_
