// What the name of a dump's file says that its content does not.

#ifndef NPUREF_SERIALIZATION_DUMP_FILE_NAME_H_
#define NPUREF_SERIALIZATION_DUMP_FILE_NAME_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace npuref {

// A larger mapping.csv is not read.
inline constexpr size_t kMaxMappingBytes = 100'000'000;

// The file's name. One that was too long was replaced by a number, and is
// looked up in the mapping.csv beside it, whose lines are SHORT,FULL.
std::string FullDumpName(const std::string& path);

// A name's time is in microseconds, and so far above any task or stream.
inline constexpr uint64_t kEarliestDumpTime = 1'000'000'000;

// FFTS+ cuts an operator into slices, each dumped by one thread. Their names
// have .4.CONTEXT.THREAD.DEVICE after the time. Gives the thread of such a one.
std::optional<uint64_t> ThreadOfDumpName(std::string_view name);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_DUMP_FILE_NAME_H_
