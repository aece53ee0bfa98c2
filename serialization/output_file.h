// Output that appears whole or not at all. An error names the path and the
// cause.

#ifndef NPUREF_SERIALIZATION_OUTPUT_FILE_H_
#define NPUREF_SERIALIZATION_OUTPUT_FILE_H_

#include <filesystem>
#include <set>
#include <string>
#include <vector>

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

 private:
  absl::Status Failure() const;

  std::string path_;
  // `path_`, or what it links to.
  std::string target_;
  // Empty while the file has no name, so that even a kill leaves nothing.
  std::string temporary_;
  int file_ = -1;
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
  absl::Status Open(const std::string& path);

  // `name` is relative to the folder and may have subfolders.
  absl::Status Write(const std::string& name, Bytes bytes);

  // Moves the files into place and deletes those of `stale`. The file written
  // last is the mark of a complete folder: its old version goes first, and the
  // new one comes last.
  absl::Status Commit(const std::set<std::string>& stale = {});

 private:
  absl::Status MakeFolders(const std::filesystem::path& path);

  std::filesystem::path root_;
  std::filesystem::path stage_;
  std::vector<std::string> names_;
  std::vector<std::filesystem::path> created_;
  int lock_ = -1;
};

// Whether `name` is a relative path that stays within its folder.
bool StaysInFolder(const std::string& name);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_OUTPUT_FILE_H_
