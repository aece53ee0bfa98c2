#include "npuref/model/pack.h"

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
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/model.h"
#include "npuref/model/pack_plan.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/tensor_source.h"
#include "npuref/param/param_layout.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/tensor_writer.h"

namespace npuref {
namespace {

// So many files are written side by side, so that each tensor is read once for
// them all.
constexpr int64_t kOpenFiles = 128;

class Packer {
 public:
  Packer(const Model& model, const PackPlan& plan, const PackOptions& options,
         ThreadPool* pool)
      : model_(model), plan_(plan), options_(options), pool_(pool) {}

  absl::Status Run(const std::string& path) {
    NPUREF_ASSIGN_OR_RETURN(
        ranks_, options_.share.value_or(Share()).Of(plan_.placement.ranks()));
    for (const ModelTensor& tensor : plan_.tensors)
      total_ += Work(tensor) * CeilDiv(ranks_.size(), kOpenFiles);
    NPUREF_RETURN_IF_ERROR(folder_.Open(
        path, options_.share ? absl::StrCat("-", options_.share->index) : ""));
    for (int64_t rank = ranks_.begin; rank < ranks_.end; rank += kOpenFiles)
      NPUREF_RETURN_IF_ERROR(
          WriteRanks(rank, std::min(ranks_.end, rank + kOpenFiles)));
    if (ranks_.size() == 0) return absl::OkStatus();
    NPUREF_RETURN_IF_ERROR(folder_.Write(
        kStrategyFile, AsBytes(JsonText(ToJson(plan_.placement.strategy())))));
    NPUREF_ASSIGN_OR_RETURN(const std::set<std::string> stale,
                            StaleFiles(path));
    return folder_.Commit(stale);
  }

  int64_t ranks() const { return ranks_.size(); }
  int64_t bytes() const { return bytes_; }

 private:
  static int64_t Work(const ModelTensor& tensor) {
    return ElementCount(tensor.shape) + 1;
  }

  // The ranks' files of an earlier pack. Fails rather than replace the strategy
  // of a folder that has none.
  absl::StatusOr<std::set<std::string>> StaleFiles(
      const std::string& path) const {
    std::set<std::string> stale;
    folder_.Lock();
    if (!MapFile(folder_.PathOf(kStrategyFile)).ok()) return stale;
    NPUREF_ASSIGN_OR_RETURN(const std::vector<std::string> members,
                            ListFolder(path));
    for (const std::string& member : members) {
      const std::optional<int64_t> rank = RankInName(member);
      for (const std::string_view kind : kPackKinds) {
        if (rank && MapFile(folder_.PathOf(RankFileName(*rank, kind))).ok())
          stale.insert(RankFileName(*rank, kind));
      }
    }
    if (stale.empty())
      return Invalid(folder_.PathOf(kStrategyFile),
                     ": it is not of an earlier pack, and would be replaced: "
                     "choose another folder");
    if (options_.share) stale.clear();
    return stale;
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
    for (TensorWriter& writer : writers)
      NPUREF_RETURN_IF_ERROR(writer.Commit());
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
  int64_t done_ = 0;
  int64_t total_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<ModelReport> PackModel(const std::vector<std::string>& inputs,
                                      const std::string& folder,
                                      const PackOptions& options,
                                      ThreadPool* pool) {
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

}  // namespace npuref
