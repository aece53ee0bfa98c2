#include "npuref/serialization/tensor_writer.h"

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/serialization/file_kinds.h"

namespace npuref {

absl::Status TensorWriter::Named(const absl::Status& status) const {
  return file_.has_failed() ? status : Within(path_, status);
}

absl::Status TensorWriter::Open(const std::string& path,
                                std::vector<ArrayInfo> arrays,
                                const FileNotes& notes, OutputFolder* folder) {
  path_ = folder == nullptr ? path : folder->PathOf(path);
  arrays_ = std::move(arrays);
  NPUREF_ASSIGN_OR_RETURN(const FileKind* kind, KindOfOutput(path_));
  if (!kind->holds_several && arrays_.size() != 1) {
    return Invalid(path_, ": a ", kind->extension,
                   " file holds one tensor, not ", arrays_.size(),
                   "; choose one as FILE:NAME");
  }
  absl::flat_hash_set<std::string_view> names;
  for (const ArrayInfo& info : arrays_) {
    NPUREF_RETURN_IF_ERROR(
        Named(InTensor(info.name, names.insert(info.name).second
                                      ? CheckShape(info.shape)
                                      : Invalid("the name is taken"))));
  }
  NPUREF_RETURN_IF_ERROR(folder == nullptr ? file_.Open(path)
                                           : folder->Start(path, file_));
  encoder_ = kind->encoder(file_);
  return Named(encoder_->Begin(arrays_, notes));
}

absl::Status TensorWriter::Add(const TensorView& array,
                               const TensorNotes& notes) {
  if (next_ == arrays_.size())
    return Invalid(path_, ": more tensors came than were announced");
  const ArrayInfo& info = arrays_[next_++];
  if (array.type != info.type || array.shape != info.shape) {
    return Invalid(path_, ": tensor ", Quoted(info.name),
                   " is not of the type and shape announced");
  }
  return Named(InTensor(info.name, encoder_->Add(info, array.bytes(), notes)));
}

absl::Status TensorWriter::Commit() {
  if (next_ != arrays_.size())
    return Invalid(path_, ": fewer tensors came than were announced");
  NPUREF_RETURN_IF_ERROR(Named(encoder_->End()));
  return file_.Commit();
}

}  // namespace npuref
