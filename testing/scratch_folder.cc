#include "npuref/testing/scratch_folder.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "npuref/serialization/io/output_file.h"

namespace npuref {

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

absl::Status ScratchFolder::Make() {
  std::error_code error;
  std::string path = std::filesystem::absolute(
                         std::filesystem::temp_directory_path(error), error) /
                     "npuref-kernel-XXXXXX";
  if (error) return CannotWrite("the temporary folder", error.value());
  if (mkdtemp(path.data()) == nullptr) return CannotWrite(path, errno);
  path_ = path;
  return absl::OkStatus();
}

absl::Status ScratchFolder::MakeSubfolder(const std::string& name) const {
  const std::string path = PathOf(name);
  return mkdir(path.c_str(), S_IRWXU) == 0 ? absl::OkStatus()
                                           : CannotWrite(path, errno);
}

}  // namespace npuref
