#include "npuref/model/model.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/sharding.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/recipe_plan.h"
#include "npuref/model/recipe_ranks.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/kept_header.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/strategy/strategy_file.h"

namespace npuref {
namespace {

// The groups of a whole filter, from those of some of its rows.
void ScaleGroups(const Shape& from, const Shape& to, Storage& storage) {
  if (storage.options.groups > 1 && !from.empty() && from[0] > 0)
    storage.options.groups =
        CappedProduct(*storage.options.groups, to[0]) / from[0];
}

// Gathers what the files of the ranks say, in rising order of rank.
class Collector {
 public:
  explicit Collector(const std::optional<Placement>& placement)
      : placement_(placement) {}

  absl::Status Add(int64_t rank, const TensorFile& file,
                   const ArrayInfo& info) {
    NPUREF_ASSIGN_OR_RETURN(TensorNotes notes, file.NotesOf(info.name));
    NPUREF_ASSIGN_OR_RETURN(const Layout stored, LayoutOf(file, info.name));
    if (const ParamLayout* stated =
            placement_ ? placement_->Find(info.name, rank) : nullptr)
      notes.layout = *stated;
    const int64_t stage =
        placement_ ? placement_->StageOf(rank)
                   : file.notes().rank.value_or(RankNotes()).stage.value_or(0);
    return Within(
        file.path(),
        InTensor(info.name, AddShard(rank, stage, info.name, stored, notes)));
  }

  absl::StatusOr<std::vector<ModelTensor>> Finish() {
    std::ranges::stable_sort(entries_, {}, &Entry::order);
    std::vector<ModelTensor> tensors;
    tensors.reserve(entries_.size());
    for (Entry& entry : entries_) {
      int64_t held = 0;
      for (int i = 0; i < entry.tensor.tiles; ++i)
        held += ElementCount(entry.tensor.shards[i].shape());
      if (held != ElementCount(entry.tensor.shape)) {
        return InTensor(entry.tensor.name,
                        Invalid("the ranks hold ", held, " of its ",
                                ElementCount(entry.tensor.shape), " elements"));
      }
      tensors.push_back(std::move(entry.tensor));
    }
    return tensors;
  }

 private:
  struct Entry {
    ModelTensor tensor;
    int64_t order;
    // Those of its first holder.
    int64_t stage;
    std::optional<ParamLayout> layout;
    std::map<std::vector<int64_t>, int> shard_numbers;
  };

  static absl::StatusOr<ModelTensor> Describe(const std::string& name,
                                              const Layout& stored,
                                              const TensorNotes& notes) {
    ModelTensor tensor = {name, stored.type(), stored.shape(), stored.storage(),
                          notes.info};
    if (notes.layout) {
      NPUREF_ASSIGN_OR_RETURN(tensor.shape,
                              notes.layout->WholeShape(stored.shape()));
      NPUREF_RETURN_IF_ERROR(
          CheckFit(*notes.layout, tensor.type, tensor.shape));
      ScaleGroups(stored.shape(), tensor.shape, tensor.storage);
    }
    tensor.source_type = notes.source_type.value_or(tensor.type);
    tensor.source_shape = notes.source_shape.value_or(tensor.shape);
    return tensor;
  }

  absl::Status AddShard(int64_t rank, int64_t stage, const std::string& name,
                        const Layout& stored, const TensorNotes& notes) {
    NPUREF_ASSIGN_OR_RETURN(ModelTensor seen, Describe(name, stored, notes));
    const Shard shard = notes.layout ? notes.layout->ShardOf(seen.shape, rank)
                                     : Shard{Slice::All(seen.shape)};
    if (shard.shape() != stored.shape())
      return Invalid("its shape is ", ToString(stored.shape()),
                     ", but the strategy gives rank ", rank, " ",
                     ToString(shard.shape()));
    const auto [place, added] = places_.try_emplace(name, entries_.size());
    if (added)
      entries_.push_back({seen, notes.order.value_or(std::ssize(entries_)),
                          stage, notes.layout});
    Entry& entry = entries_[place->second];
    ModelTensor& tensor = entry.tensor;
    if (seen.type != tensor.type || seen.shape != tensor.shape) {
      return Invalid("it is a part of ", Name(seen.type), " ",
                     ToString(seen.shape), ", but on rank ",
                     tensor.holders[0].rank, " of ", Name(tensor.type), " ",
                     ToString(tensor.shape));
    }
    if (stage == entry.stage && notes.layout != entry.layout)
      return Invalid("its layout is not that of rank ", tensor.holders[0].rank,
                     ": the files are of different runs");
    std::vector<int64_t> key = {shard.count, shard.step};
    for (const Shape& part : {shard.first.offset, shard.first.shape})
      key.insert(key.end(), part.begin(), part.end());
    const auto [number, is_new] =
        entry.shard_numbers.try_emplace(std::move(key), tensor.shards.size());
    if (is_new) tensor.shards.push_back(shard);
    if (stage == entry.stage)
      tensor.tiles = static_cast<int>(tensor.shards.size());
    tensor.holders.push_back({rank, number->second});
    return absl::OkStatus();
  }

  const std::optional<Placement>& placement_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, size_t> places_;
};

// None if the files know their own layouts, or have none.
absl::StatusOr<std::optional<Placement>> PlacementOf(
    const RankFiles& files, std::vector<std::string> paths) {
  const auto& [last, last_file] = *files.by_rank.rbegin();
  if (last_file.notes().rank) {
    const RankNotes& notes = *last_file.notes().rank;
    for (const auto& [rank, file] : files.by_rank) {
      if (!file.notes().rank || file.notes().rank->ranks != notes.ranks)
        return Invalid(file.path(), ": it is not one of ", notes.ranks,
                       " ranks, as ", last_file.path(), " is");
      NPUREF_RETURN_IF_ERROR(CheckSameRun(file, last_file));
    }
    NPUREF_RETURN_IF_ERROR(files.CheckComplete(notes.ranks));
    return std::nullopt;
  }
  if (paths.empty() && !files.strategy_path.empty())
    paths = {files.strategy_path};
  if (paths.empty()) {
    if (last == 0) return std::nullopt;
    return Invalid(files.place,
                   ": these ranks do not say how they were cut: give the "
                   "strategy that they were saved by");
  }
  NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy,
                          ReadStrategies(paths));
  NPUREF_ASSIGN_OR_RETURN(Placement placement,
                          Within(paths[0], Placement::Make(strategy)));
  if (last >= placement.ranks() && !placement.staged()) {
    NPUREF_ASSIGN_OR_RETURN(
        placement,
        Placement::Make(strategy, RoundUp(last + 1, placement.ranks())));
  }
  NPUREF_RETURN_IF_ERROR(files.CheckComplete(placement.ranks()));
  return placement;
}

}  // namespace

absl::Status CheckFit(const ParamLayout& layout, DataType type,
                      const Shape& shape) {
  const std::optional<Shape>& stated = layout.tensor_shape;
  if (stated && stated != shape &&
      (type != DataType::kInt4 || UnpairedShape(*stated) != shape))
    return Invalid("its whole shape is ", ToString(shape),
                   ", but the strategy's tensor_shape is ", ToString(*stated));
  return layout.Check(shape);
}

absl::StatusOr<Layout> ModelTensor::LayoutOf(const Shard& shard) const {
  const Shape held = shard.shape();
  Storage own = storage;
  if (const int64_t groups = storage.options.groups.value_or(1);
      groups > 1 && !shape.empty() && held[0] != shape[0]) {
    const int64_t rows = std::max<int64_t>(shape[0] / groups, 1);
    if (shard.first.offset[0] % rows != 0 || shard.first.shape[0] % rows != 0)
      return Invalid("a shard of ", held[0],
                     " rows would cut through its groups of ", rows);
    ScaleGroups(shape, held, own);
  }
  return Layout::Make(type, held, own);
}

std::string Model::KeptHeader() const {
  const FileNotes& notes = files[0].notes();
  return files.size() == 1 && !notes.header.empty() ? KeepHeader(notes.header)
                                                    : notes.kept_header;
}

std::vector<HeldPart> Model::PartsOf(size_t index) const {
  if (recipe != nullptr) return PartsByRecipe(*this, index);
  const ModelTensor& tensor = tensors[index];
  std::vector<HeldPart> parts;
  // By shard.
  std::vector<int64_t> first_holders;
  for (const auto& [rank, shard] : tensor.holders) {
    HeldPart& part = parts.emplace_back(
        HeldPart{.file = &files[rank],
                 .rank = rank,
                 .name = tensor.name,
                 .type = tensor.type,
                 .holding = Holding::OfShard(index, tensor.shards[shard])});
    if (shard == std::ssize(first_holders)) first_holders.push_back(rank);
    if (shard >= tensor.tiles) {
      part.copy_of = "an earlier stage";
    } else if (rank != first_holders[shard]) {
      part.copy_of = absl::StrCat("its replica, rank ", first_holders[shard]);
    }
  }
  return parts;
}

ArrayInfo Model::ViewOf(size_t index) const {
  return recipe != nullptr ? recipe->ViewOf(index) : tensors[index].View();
}

absl::StatusOr<Model> Model::Open(const std::vector<std::string>& inputs,
                                  const std::vector<std::string>& strategy) {
  NPUREF_ASSIGN_OR_RETURN(const RankFiles files, RankFiles::Open(inputs));
  if (WerePackedByRecipe(files, strategy)) return OpenRecipeRanks(files);
  NPUREF_ASSIGN_OR_RETURN(const std::optional<Placement> placement,
                          PlacementOf(files, strategy));
  Model model;
  Collector collector(placement);
  for (const auto& [rank, file] : files.by_rank) {
    model.files.push_back(file);
    model.metadata.insert(file.metadata().begin(), file.metadata().end());
    for (const ArrayInfo& info : file.arrays())
      NPUREF_RETURN_IF_ERROR(collector.Add(rank, file, info));
  }
  model.metadata.erase(kPackMarkKey);
  // The mark would make MindSpore look for tensors on other ranks.
  if (placement && model.metadata.contains("remove_redundancy"))
    model.metadata["remove_redundancy"] = "False";
  NPUREF_ASSIGN_OR_RETURN(model.tensors,
                          Within(files.place, collector.Finish()));
  return model;
}

}  // namespace npuref
