// A folder for files that last only as long as a kernel's run.

#ifndef NPUREF_TESTING_SCRATCH_FOLDER_H_
#define NPUREF_TESTING_SCRATCH_FOLDER_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace npuref {

// It lies in the system's temporary folder, and goes with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  absl::Status Make();
  absl::Status MakeSubfolder(const std::string& name) const;
  std::string PathOf(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace npuref

#endif  // NPUREF_TESTING_SCRATCH_FOLDER_H_
