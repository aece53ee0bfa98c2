#include "npuref/serialization/io/sources.h"

#include <sys/stat.h>

namespace npuref {
namespace {

thread_local int old_output_readers = 0;

}  // namespace

std::optional<FileId> IdOfFile(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileId{.device = info.st_dev, .inode = info.st_ino};
}

void NoteSource(FileId file) {
  if (Job::Current() != nullptr && old_output_readers == 0)
    Job::Current()->AddSource(file);
}

bool IsSource(const std::string& path) {
  const std::optional<FileId> file = IdOfFile(path);
  return file && Job::Current() != nullptr && Job::Current()->MustKeep(*file);
}

void AllowReplacing(const std::string& path) {
  const std::optional<FileId> file = IdOfFile(path);
  if (file && Job::Current() != nullptr) Job::Current()->AllowReplacing(*file);
}

ReadingOldOutput::ReadingOldOutput() { ++old_output_readers; }

ReadingOldOutput::~ReadingOldOutput() { --old_output_readers; }

}  // namespace npuref
