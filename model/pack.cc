#include "npuref/model/pack.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/earlier_pack.h"
#include "npuref/model/model.h"
#include "npuref/model/pack_plan.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/tensor_source.h"
#include "npuref/param/param_layout.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/npr_notes.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"

namespace npuref {
namespace {

// How many ranks' files are written side by side, so that each tensor is read
// once for them all. Each takes a descriptor, and memory for its index.
int64_t FilesAtOnce(const PackPlan& plan) {
  constexpr int64_t kMostFiles = 128;
  constexpr int64_t kIndexBudget = 16 << 20;
  // A record, in a text that doubles as it grows, and the writer's own list.
  constexpr int64_t kBytesPerTensor = sizeof(ArrayInfo) + 192;
  int64_t index_bytes = 1;
  for (const ModelTensor& tensor : plan.tensors)
    index_bytes += kBytesPerTensor + 4 * std::ssize(tensor.name);
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const auto spare_descriptors = static_cast<int64_t>(
      std::min<rlim_t>(descriptors.rlim_cur / 4, kMostFiles));
  return std::max<int64_t>(
      std::min(kIndexBudget / index_bytes, spare_descriptors), 1);
}

class Packer {
 public:
  Packer(const Model& model, const PackPlan& plan, const PackOptions& options,
         ThreadPool* pool)
      : model_(model), plan_(plan), options_(options), pool_(pool) {}

  absl::Status Run(const std::string& path) {
    NPUREF_ASSIGN_OR_RETURN(
        ranks_, options_.share.value_or(Share()).Of(plan_.placement.ranks()));
    const int64_t at_once = FilesAtOnce(plan_);
    for (const ModelTensor& tensor : plan_.tensors)
      total_ += Work(tensor) * CeilDiv(ranks_.size(), at_once);
    if (ranks_.size() == 0) return absl::OkStatus();
    NPUREF_RETURN_IF_ERROR(folder_.Open(path, options_.share));
    const std::string strategy = JsonText(ToJson(plan_.placement.strategy()));
    AddToRun(absl::StrCat(strategy, plan_.placement.ranks(),
                          Name(options_.cast.rounding),
                          options_.cast.saturate));
    for (int64_t rank = ranks_.begin; rank < ranks_.end; rank += at_once)
      NPUREF_RETURN_IF_ERROR(
          WriteRanks(rank, std::min(ranks_.end, rank + at_once)));
    NPUREF_RETURN_IF_ERROR(folder_.Write(kStrategyFile, AsBytes(strategy)));
    const NewPack pack = {.source = model_,
                          .kind = options_.kind,
                          .ranks = plan_.placement.ranks(),
                          .written = ranks_};
    folder_.WhenLocked([&] { return TakeOverEarlierPack(pack, folder_); });
    return folder_.Commit();
  }

  int64_t ranks() const { return ranks_.size(); }
  int64_t bytes() const { return bytes_; }

 private:
  static int64_t Work(const ModelTensor& tensor) {
    return ElementCount(tensor.shape) + 1;
  }

  void AddToRun(std::string_view fact) { run_ = Hash(AsBytes(fact), run_); }

  absl::Status AddToRun(const ModelTensor& tensor, TensorSource& source) {
    NPUREF_ASSIGN_OR_RETURN(const uint64_t checksum, source.Checksum());
    AddToRun(absl::StrCat(tensor.name, " ", Name(tensor.type), " ",
                          EncodeStorage(tensor.storage).text(), checksum));
    return absl::OkStatus();
  }

  // Of a stage's ranks, without the layouts that their tensors have.
  const std::string& StrategyText(int64_t rank) {
    const Placement& placement = plan_.placement;
    const auto [text, added] =
        strategy_texts_.try_emplace(placement.StageOf(rank));
    if (added) {
      std::set<std::string> own;
      for (const ModelTensor& tensor : plan_.tensors)
        own.insert(placement.StoredName(tensor.name, rank));
      StrategyCheckpoint rest = placement.strategy();
      std::erase_if(rest.parameters,
                    [&](const StrategyCheckpoint::Parameter& p) {
                      return own.contains(p.name);
                    });
      text->second = CompactJsonText(ToJson(rest));
    }
    return text->second;
  }

  absl::Status Open(int64_t rank, TensorWriter& writer) {
    std::vector<ArrayInfo> arrays;
    for (const ModelTensor& tensor : plan_.tensors) {
      const std::optional<Shard> shard = plan_.ShardOf(tensor, rank);
      if (!shard) continue;
      const absl::StatusOr<Layout> layout = tensor.LayoutOf(*shard);
      NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, layout.status()));
      arrays.push_back({tensor.name, tensor.type, layout->storage_shape()});
    }
    const Placement& placement = plan_.placement;
    RankNotes notes = {rank, placement.ranks(), {}, StrategyText(rank)};
    if (placement.staged()) notes.stage = placement.StageOf(rank);
    return writer.Open(RankFileName(rank, options_.kind), std::move(arrays),
                       {model_.metadata, notes, options_.crc,
                        rank == 0 ? model_.KeptHeader() : ""},
                       &folder_);
  }

  TensorNotes NotesOf(size_t index, const Layout& layout, int64_t rank) const {
    const ModelTensor& tensor = plan_.tensors[index];
    TensorNotes notes = TensorNotes::Of(layout);
    if (const ParamLayout* cut = plan_.placement.Find(tensor.name, rank))
      notes.layout = *cut;
    notes.info = tensor.info;
    if (tensor.source_type != tensor.type)
      notes.source_type = tensor.source_type;
    if (tensor.source_shape != tensor.shape)
      notes.source_shape = tensor.source_shape;
    if (plan_.placement.staged()) notes.order = index;
    return notes;
  }

  absl::Status WriteTensorOfRanks(size_t index, int64_t first,
                                  std::vector<TensorWriter>& writers) {
    const ModelTensor& tensor = plan_.tensors[index];
    TensorSource source(model_, model_.tensors[index], pool_);
    if (first == 0) NPUREF_RETURN_IF_ERROR(source.CheckReplicas());
    if (first == ranks_.begin && options_.kind == "npr")
      NPUREF_RETURN_IF_ERROR(AddToRun(tensor, source));
    if (tensor.shape != model_.tensors[index].shape)
      NPUREF_RETURN_IF_ERROR(source.ViewAsInt4(tensor.shape));
    const CastOptions cast = tensor.type != model_.tensors[index].type
                                 ? options_.cast
                                 : CastOptions();
    // Each shard is made once, for all the ranks that hold it.
    std::vector<std::optional<Shard>> waiting;
    for (int64_t i = 0; i < std::ssize(writers); ++i)
      waiting.push_back(plan_.ShardOf(tensor, first + i));
    for (int64_t i = 0; i < std::ssize(waiting); ++i) {
      if (!waiting[i]) continue;
      const Shard shard = *waiting[i];
      NPUREF_ASSIGN_OR_RETURN(const Layout layout, tensor.LayoutOf(shard));
      NPUREF_ASSIGN_OR_RETURN(const Bytes bytes,
                              source.Gather(shard, layout, cast, scratch_));
      for (int64_t j = i; j < std::ssize(waiting); ++j) {
        if (waiting[j] != shard) continue;
        waiting[j].reset();
        NPUREF_RETURN_IF_ERROR(
            writers[j].Add(TensorRef{layout, bytes}.stored(),
                           NotesOf(index, layout, first + j)));
        bytes_ += std::ssize(bytes);
      }
    }
    return absl::OkStatus();
  }

  absl::Status WriteRanks(int64_t first, int64_t end) {
    std::vector<TensorWriter> writers(end - first);
    for (int64_t rank = first; rank < end; ++rank)
      NPUREF_RETURN_IF_ERROR(Open(rank, writers[rank - first]));
    for (size_t index = 0; index < plan_.tensors.size(); ++index) {
      NPUREF_RETURN_IF_ERROR(WriteTensorOfRanks(index, first, writers));
      done_ += Work(plan_.tensors[index]);
      if (options_.progress) options_.progress(done_, total_);
    }
    for (TensorWriter& writer : writers) {
      writer.SetRun(run_);
      NPUREF_RETURN_IF_ERROR(writer.Commit());
    }
    return absl::OkStatus();
  }

  const Model& model_;
  const PackPlan& plan_;
  const PackOptions& options_;
  ThreadPool* pool_;
  OutputFolder folder_;
  Buffer scratch_;
  std::map<int64_t, std::string> strategy_texts_;
  Share::Range ranks_;
  // See RankNotes::run. It is complete once the first files have all their
  // tensors.
  uint64_t run_ = 0;
  int64_t done_ = 0;
  int64_t total_ = 0;
  int64_t bytes_ = 0;
};

absl::StatusOr<ModelReport> Pack(const std::vector<std::string>& inputs,
                                 const std::string& folder,
                                 const PackOptions& options, ThreadPool* pool) {
  if (std::ranges::count(kPackKinds, options.kind) == 0)
    return Invalid("kind ", Quoted(options.kind), " is not one of ",
                   absl::StrJoin(kPackKinds, ", "));
  ModelReport report;
  NPUREF_ASSIGN_OR_RETURN(const Model model,
                          Model::Open(inputs, options.source_strategy));
  NPUREF_ASSIGN_OR_RETURN(
      const PackPlan plan,
      Within(inputs[0], PackPlan::Make(model, options, report.warnings)));
  Packer packer(model, plan, options, pool);
  NPUREF_RETURN_IF_ERROR(packer.Run(folder));
  report.bytes = packer.bytes();
  report.tensors = std::ssize(plan.tensors);
  report.ranks = packer.ranks();
  return report;
}

}  // namespace

absl::StatusOr<ModelReport> PackModel(const std::vector<std::string>& inputs,
                                      const std::string& folder,
                                      const PackOptions& options,
                                      ThreadPool* pool) {
  return Job::RunFor<ModelReport>(
      [&] { return Pack(inputs, folder, options, pool); });
}

}  // namespace npuref
