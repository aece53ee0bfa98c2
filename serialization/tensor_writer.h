// Writes tensors one by one into a file of any kind, whole or not at all.

#ifndef NPUREF_SERIALIZATION_TENSOR_WRITER_H_
#define NPUREF_SERIALIZATION_TENSOR_WRITER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// Writes a file of the kind that its extension names, one array at a time, and
// whole or not at all. Errors name the file.
class TensorWriter {
 public:
  // With `folder`, the path is a name within it, and the file joins the others
  // there when that is committed.
  absl::Status Open(const std::string& path, std::vector<ArrayInfo> arrays,
                    const FileNotes& notes = {},
                    OutputFolder* folder = nullptr);
  // The next array, which must be as its ArrayInfo says.
  absl::Status Add(const TensorView& array, const TensorNotes& notes = {});
  void SetRun(uint64_t run) { encoder_->SetRun(run); }

  absl::Status Commit();

 private:
  absl::Status Named(const absl::Status& status) const;

  std::string path_;
  std::vector<ArrayInfo> arrays_;
  size_t next_ = 0;
  OutputFile file_;
  std::unique_ptr<Encoder> encoder_;
};

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_TENSOR_WRITER_H_
