#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/model/model.h"
#include "npuref/model/pack.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/tensor_source.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_kinds.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"

namespace npuref {
namespace {

// Checks each tensor's replicas, and then calls visit() with it.
absl::StatusOr<ModelReport> ForEachTensor(
    const Model& model, const ModelOptions& options, ThreadPool* pool,
    absl::FunctionRef<absl::Status(const ModelTensor&, TensorSource&)> visit) {
  ModelReport report = {std::ssize(model.tensors), model.ranks()};
  const auto size = [](const ModelTensor& tensor) {
    return ByteSize(tensor.source_type, ElementCount(tensor.source_shape));
  };
  int64_t total = 0;
  for (const ModelTensor& tensor : model.tensors) total += size(tensor);
  PartReader reader(model, pool);
  for (size_t index = 0; index < model.tensors.size(); ++index) {
    const ModelTensor& tensor = model.tensors[index];
    TensorSource source(reader, index);
    NPUREF_RETURN_IF_ERROR(source.CheckReplicas());
    NPUREF_RETURN_IF_ERROR(visit(tensor, source));
    report.bytes += size(tensor);
    if (options.progress) options.progress(report.bytes, total);
  }
  return report;
}

absl::StatusOr<ModelReport> Unpack(const std::vector<std::string>& inputs,
                                   const std::string& path,
                                   const ModelOptions& options,
                                   ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const Model model,
                          Model::Open(inputs, options.source_strategy));
  std::vector<ArrayInfo> arrays;
  for (const ModelTensor& tensor : model.tensors)
    arrays.push_back({tensor.name, tensor.source_type, tensor.source_shape});
  TensorWriter writer;
  NPUREF_RETURN_IF_ERROR(
      writer.Open(path, std::move(arrays),
                  {model.metadata, {}, options.crc, model.KeptHeader()}));
  Buffer scratch;
  const auto write = [&](const ModelTensor& tensor,
                         TensorSource& source) -> absl::Status {
    NPUREF_RETURN_IF_ERROR(
        Within(inputs[0], source.View({.name = tensor.name,
                                       .type = tensor.source_type,
                                       .shape = tensor.source_shape})));
    NPUREF_ASSIGN_OR_RETURN(const TensorView whole,
                            source.ReadWhole(tensor.source_type, scratch));
    return writer.Add(whole, {.info = tensor.info});
  };
  NPUREF_ASSIGN_OR_RETURN(ModelReport report,
                          ForEachTensor(model, options, pool, write));
  NPUREF_RETURN_IF_ERROR(writer.Commit());
  for (const ModelTensor& tensor : model.tensors)
    WarnIfUnloadable(path, tensor.source_type, report.warnings);
  return report;
}

// A rank's file can be checked without the others, but those of one folder must
// belong together.
absl::StatusOr<ModelReport> VerifyEachAlone(
    const std::vector<std::string>& paths, std::vector<TensorFile>& files) {
  ModelReport report;
  std::map<std::filesystem::path, TensorFile> first_in_folder;
  for (const std::string& path : paths) {
    NPUREF_RETURN_IF_ERROR(SettleFolder(path));
    NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path));
    if (const std::filesystem::path parent =
            std::filesystem::path(path).parent_path();
        file.notes().rank && RankInName(parent)) {
      const TensorFile& first =
          first_in_folder.try_emplace(parent.parent_path(), file).first->second;
      NPUREF_RETURN_IF_ERROR(CheckSameRun(first, file));
    }
    for (const ArrayInfo& info : file.arrays()) {
      NPUREF_RETURN_IF_ERROR(file.NotesOf(info.name).status());
      NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
      ++report.tensors;
      report.bytes += array.view.byte_size();
    }
    ++report.ranks;
    files.push_back(file);
  }
  return report;
}

}  // namespace

absl::StatusOr<ModelReport> UnpackModel(const std::vector<std::string>& inputs,
                                        const std::string& path,
                                        const ModelOptions& options,
                                        ThreadPool* pool) {
  return Job::RunFor<ModelReport>(
      [&] { return Unpack(inputs, path, options, pool); });
}

absl::StatusOr<ModelReport> VerifyModel(const std::vector<std::string>& inputs,
                                        const ModelOptions& options,
                                        ThreadPool* pool) {
  ModelReport report;
  std::vector<TensorFile> files;
  if (!inputs.empty() && std::ranges::none_of(inputs, IsFolder)) {
    NPUREF_ASSIGN_OR_RETURN(report, VerifyEachAlone(inputs, files));
  } else {
    NPUREF_ASSIGN_OR_RETURN(const Model model,
                            Model::Open(inputs, options.source_strategy));
    const auto nothing_more = [](const ModelTensor&, TensorSource&) {
      return absl::OkStatus();
    };
    NPUREF_ASSIGN_OR_RETURN(report,
                            ForEachTensor(model, options, pool, nothing_more));
    files = model.files;
  }
  const auto unchecked =
      std::ranges::find(files, false, &TensorFile::checksummed);
  if (unchecked != files.end())
    report.warnings.push_back(
        unchecked->path() +
        " has no checksum, so changed values would go unseen");
  return report;
}

}  // namespace npuref
