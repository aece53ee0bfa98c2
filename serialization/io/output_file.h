// Output that appears whole or not at all. An error names the path and the
// cause.

#ifndef NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_
#define NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_

#include <string>

#include <cstdint>
#include "absl/status/status.h"
#include "npuref/base/tensor_view.h"

namespace npuref {

// Until Commit succeeds, whatever was at the path stays as it was.
class OutputFile {
 public:
  OutputFile() = default;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Fails if the job has read the file that is there.
  absl::Status Open(const std::string& path);
  absl::Status Write(Bytes bytes);
  absl::Status Commit();

  // The bytes written so far.
  int64_t size() const { return size_; }
  // Whether it has given an error, which names its path.
  bool has_failed() const { return has_failed_; }

 private:
  friend class OutputFolder;

  // Opens a new file at `stage`, which is going to be at `path`.
  absl::Status OpenStaged(const std::string& path, const std::string& stage);
  absl::Status Failure();

  std::string path_;
  // `path_`, or what it links to.
  std::string target_;
  // Empty while the file has no name, so that even a kill leaves nothing.
  std::string temporary_;
  int file_ = -1;
  int64_t size_ = 0;
  // It lies in an OutputFolder's stage, and is moved from there.
  bool staged_ = false;
  bool has_failed_ = false;
};

absl::Status WriteFile(const std::string& path, Bytes bytes);

// The error of a write that failed with this errno.
absl::Status CannotWrite(const std::string& path, int error);

// Fails if something is at the path that is no regular file.
absl::Status CheckReplaceable(const std::string& path);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_
