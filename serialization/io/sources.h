// A job never replaces a file that it has read, by whatever path it comes to
// it. MapFile notes each file, and the writers ask here.

#ifndef NPUREF_SERIALIZATION_IO_SOURCES_H_
#define NPUREF_SERIALIZATION_IO_SOURCES_H_

#include <optional>
#include <string>

#include "npuref/base/job.h"

namespace npuref {

// Follows links. None if there is no such file.
std::optional<FileId> IdOfFile(const std::string& path);

void NoteSource(FileId file);

// Whether this thread's job has read the file, and so must keep it.
bool IsSource(const std::string& path);

// Lets this thread's job replace the file, because it is meant to work in
// place.
void AllowReplacing(const std::string& path);

// While it lives, what this thread reads is an earlier job's output that is
// only looked at, and no source.
class ReadingOldOutput {
 public:
  ReadingOldOutput();
  ReadingOldOutput(const ReadingOldOutput&) = delete;
  ReadingOldOutput& operator=(const ReadingOldOutput&) = delete;
  ~ReadingOldOutput();
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_SOURCES_H_
