// Output that appears whole or not at all. An error names the path and the
// cause.

#ifndef NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_
#define NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_

#include <filesystem>
#include <set>
#include <string>
#include <vector>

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

  absl::Status Open(const std::string& path);
  absl::Status Write(Bytes bytes);
  absl::Status Commit();

  // The bytes written so far.
  int64_t size() const { return size_; }
  // Whether it has given an error, which names its path.
  bool has_failed() const { return has_failed_; }

 private:
  friend class OutputFolder;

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

// Files that join a folder together. Other files in the folder are kept.
class OutputFolder {
 public:
  OutputFolder() = default;
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Creates the folder and its parents if need be. They go again unless Commit
  // succeeds. Fails while another process is writing to the folder.
  // With `share`, such as a rank's name, runs of other shares may be at work
  // too.
  absl::Status Open(const std::string& path, const std::string& share = "");

  // Waits until no other run may change the folder. Commit does so itself.
  void Lock() const;

  // `name` is relative to the folder and may have subfolders. The file must be
  // committed before the folder is.
  absl::Status Start(const std::string& name, OutputFile& file);
  std::string PathOf(const std::string& name) const { return root_ / name; }
  absl::Status Write(const std::string& name, Bytes bytes);

  // Moves the files into place and deletes those of `stale`. The file written
  // last is the mark of a complete folder. All old versions go first, so that a
  // kill cannot leave old and new files side by side.
  absl::Status Commit(const std::set<std::string>& stale = {});

 private:
  absl::Status MakeFolders(const std::filesystem::path& path);

  std::filesystem::path root_;
  std::filesystem::path stage_;
  std::vector<std::string> names_;
  std::vector<std::filesystem::path> created_;
  int lock_ = -1;
  int stage_lock_ = -1;
};

// Whether `name` is a relative path that stays within its folder.
bool StaysInFolder(const std::string& name);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_OUTPUT_FILE_H_
