// The one writer of folders: goldens, suites, probes and packed models.
//
// New files wait in a hidden stage on their own disk, and join the folder
// together or not at all (serialization/io/journal.h). They replace only what
// an earlier job is known to have written, and never a source of this one. Any
// other file stays.

#ifndef NPUREF_SERIALIZATION_IO_OUTPUT_FOLDER_H_
#define NPUREF_SERIALIZATION_IO_OUTPUT_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/share.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/output_file.h"

namespace npuref {

// Between Open and Commit, several threads may use it. A name is relative to
// the folder, and may have subfolders.
class OutputFolder {
 public:
  OutputFolder() = default;
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  // Creates the folder and its parents if need be. They go again unless Commit
  // succeeds. Fails while another process is writing to the folder, unless each
  // has a share of its own.
  absl::Status Open(const std::string& path,
                    const std::optional<Share>& share = std::nullopt);

  std::string PathOf(const std::string& name) const { return root_ / name; }

  // The file must be committed before the folder is. The last one to start is
  // the last to arrive.
  absl::Status Start(const std::string& name, OutputFile& file);
  absl::Status Write(const std::string& name, Bytes bytes);

  // Writes a file with the bytes that another will have after Commit.
  absl::Status Copy(const std::string& from, const std::string& to);

  // Says that an earlier job wrote this file, so that a new one may replace it.
  // Without a new one, the first keeps it and the second deletes it.
  void MayReplace(const std::string& name);
  void Retire(const std::string& name);

  // Commit first runs these, when no other process can change the folder.
  void WhenLocked(std::function<absl::Status()> step);

  absl::Status Commit();

 private:
  absl::Status MakeFolders(const std::filesystem::path& path);
  absl::Status MakeEmptyStage(const std::filesystem::path& stage);
  // A new place in a stage that is on the disk of `name`.
  absl::StatusOr<std::string> StageFor(const std::string& name);
  absl::Status CheckMayWrite(const FileChange& change) const;

  std::filesystem::path root_;
  std::string stage_name_;
  std::vector<std::filesystem::path> created_;
  int lock_ = -1;
  int stage_lock_ = -1;
  // A journal is left, which needs the old files in the stages.
  bool has_unfinished_changes_ = false;

  std::mutex mutex_;
  // By disk.
  std::map<uint64_t, std::filesystem::path> stages_;
  std::vector<FileChange> changes_;
  std::map<std::string, std::string> staged_by_name_;
  std::set<std::string> replaceable_;
  std::set<std::string> retired_;
  std::vector<std::function<absl::Status()>> locked_steps_;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_OUTPUT_FOLDER_H_
