#include "npuref/model/recipe_ranks.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/recipe_plan.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

// Another program may rewrite a .safetensors or a .ckpt without its metadata,
// so only a .npr must have the mark.
absl::Status CheckMark(const TensorFile& file, const std::string& mark,
                       const std::string& record_path) {
  const auto own = file.metadata().find(kPackMarkKey);
  if (own != file.metadata().end() ? own->second == mark : !file.notes().rank)
    return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(file.path(), " and ", record_path,
                   " are of different runs, or the second was changed"));
}

absl::Status CheckTensor(const TensorFile& file, const std::string& name,
                         DataType type, const Shape& shape) {
  NPUREF_ASSIGN_OR_RETURN(const Layout found, LayoutOf(file, name));
  if (found.type() == type && found.shape() == shape) return absl::OkStatus();
  return Within(file.path(),
                InTensor(name, Invalid("it is ", found.ToString(),
                                       ", but the recipe gives ", Name(type),
                                       " ", ToString(shape))));
}

absl::Status CheckRank(const TensorFile& file, int64_t rank,
                       const RecipePlan& plan) {
  LeaveIfStopped();
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, plan.LayoutOf(index, rank));
    NPUREF_RETURN_IF_ERROR(CheckTensor(file, plan.tensors[index].name,
                                       layout.type(), layout.shape()));
  }
  for (const ArrayInfo& info : file.arrays()) {
    if (!plan.IndexOf(info.name))
      return Within(
          file.path(),
          InTensor(info.name, Invalid("the recipe gives no such tensor")));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorFile> OpenDropped(const RankFiles& files,
                                       const RecipePlan& plan) {
  NPUREF_ASSIGN_OR_RETURN(
      TensorFile file, TensorFile::Open(std::filesystem::path(files.record_path)
                                            .replace_filename(kDroppedFile)));
  for (const size_t source : plan.dropped) {
    const ArrayInfo& info = plan.record().tensors[source];
    NPUREF_RETURN_IF_ERROR(CheckTensor(file, info.name, info.type, info.shape));
  }
  return file;
}

}  // namespace

bool WerePackedByRecipe(const RankFiles& files,
                        const std::vector<std::string>& strategy) {
  const TensorFile& file = files.by_rank.begin()->second;
  const bool is_marked = file.metadata().contains(kPackMarkKey);
  if (file.notes().rank) return is_marked;
  return files.are_named_as_ranks && strategy.empty() &&
         (is_marked || !files.record_path.empty());
}

absl::StatusOr<Model> OpenRecipeRanks(const RankFiles& files) {
  const std::string& path = files.record_path;
  if (path.empty()) {
    return absl::NotFoundError(
        absl::StrCat(files.place, ": it was packed by a recipe, but the ",
                     kPackRecordFile, " beside the ranks' folders is missing"));
  }
  NPUREF_ASSIGN_OR_RETURN(const SharedBytes text, MapFile(path));
  const std::string mark = Checksum(text.bytes);
  Model model;
  for (const auto& [rank, file] : files.by_rank) {
    NPUREF_RETURN_IF_ERROR(CheckMark(file, mark, path));
    model.files.push_back(file);
    model.metadata.insert(file.metadata().begin(), file.metadata().end());
  }
  model.metadata.erase(kPackMarkKey);

  NPUREF_ASSIGN_OR_RETURN(PackRecord record,
                          Within(path, PackRecord::Parse(AsText(text.bytes))));
  NPUREF_RETURN_IF_ERROR(files.CheckComplete(record.ranks));
  NPUREF_ASSIGN_OR_RETURN(model.recipe,
                          Within(path, RecipePlan::Make(std::move(record))));
  const auto check_run = [&](const TensorFile& file) {
    const bool both_know = file.notes().rank && model.files[0].notes().rank;
    return both_know ? CheckSameRun(model.files[0], file) : absl::OkStatus();
  };
  for (int64_t rank = 0; rank < model.ranks(); ++rank) {
    NPUREF_RETURN_IF_ERROR(check_run(model.files[rank]));
    NPUREF_RETURN_IF_ERROR(CheckRank(model.files[rank], rank, *model.recipe));
  }
  if (!model.recipe->dropped.empty()) {
    NPUREF_ASSIGN_OR_RETURN(model.dropped, OpenDropped(files, *model.recipe));
    NPUREF_RETURN_IF_ERROR(CheckMark(*model.dropped, mark, path));
    NPUREF_RETURN_IF_ERROR(check_run(*model.dropped));
  }
  model.tensors.reserve(model.recipe->record().tensors.size());
  for (const ArrayInfo& info : model.recipe->record().tensors)
    model.tensors.push_back({.name = info.name,
                             .type = info.type,
                             .shape = info.shape,
                             .source_type = info.type,
                             .source_shape = info.shape});
  return model;
}

std::vector<HeldPart> PartsByRecipe(const Model& model, size_t source) {
  const RecipePlan& plan = *model.recipe;
  std::vector<size_t> results = plan.ResultsOf(source);
  if (const ModelTensor& tensor = model.tensors[source]; results.empty()) {
    return {{.file = &*model.dropped,
             .rank = 0,
             .name = tensor.name,
             .type = tensor.type,
             .holding = Holding::OfShard(source,
                                         {.first = Slice::All(tensor.shape)})}};
  }
  // Of a tensor and its alias, one that was not cast is the better source.
  const DataType source_type = plan.ViewOf(source).type;
  std::ranges::stable_partition(results, [&](size_t index) {
    return plan.tensors[index].type == source_type;
  });

  std::vector<HeldPart> parts;
  // By the corner of their first box, where in `parts` the originals are.
  std::map<std::vector<int64_t>, size_t> originals;
  for (const size_t index : results) {
    const PackedTensor& result = plan.tensors[index];
    for (int64_t rank = 0; rank < plan.ranks; ++rank) {
      Holding holding = plan.HoldingOfSource(source, index, rank);
      if (holding.pieces.empty()) continue;
      const Piece first = holding.pieces[0];
      parts.push_back({.file = &model.files[rank],
                       .rank = rank,
                       .name = result.name,
                       .type = result.type,
                       .holding = std::move(holding)});
      if (first.kind == Piece::kPadding) continue;
      const auto [original, is_new] = originals.try_emplace(
          {first.box.offset.begin(), first.box.offset.end()}, parts.size() - 1);
      if (is_new) continue;
      const HeldPart& other = parts[original->second];
      parts.back().copy_of = absl::StrCat(Quoted(other.name), " of rank ",
                                          other.rank, ", where both hold ",
                                          Quoted(model.tensors[source].name));
    }
  }
  return parts;
}

}  // namespace npuref
