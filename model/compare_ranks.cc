#include "npuref/model/compare_ranks.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/job.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/holding.h"
#include "npuref/model/model.h"
#include "npuref/model/part_comparison.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/recipe_plan.h"
#include "npuref/model/saved_ranks.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

// A name in the packed ranks' files.
struct ExpectedTensor {
  std::string name;
  // The other name of a tensor that has two.
  std::string other_name;
  bool is_alias = false;
};

std::vector<ExpectedTensor> ExpectedTensors(const Model& model) {
  std::vector<ExpectedTensor> expected;
  if (model.recipe == nullptr) {
    for (const ModelTensor& tensor : model.tensors)
      expected.push_back({.name = tensor.name});
    return expected;
  }
  for (const PackedTensor& tensor : model.recipe->tensors) {
    expected.push_back(
        {.name = tensor.name, .is_alias = tensor.alias_of.has_value()});
    if (!tensor.alias_of) continue;
    expected.back().other_name = expected[*tensor.alias_of].name;
    expected[*tensor.alias_of].other_name = tensor.name;
  }
  return expected;
}

// Where a rank's tensor has all that it got from one source, padding included.
struct SourcePlace {
  size_t source;
  Slice place;
};

// The parts of one tensor on all ranks, by a hash of their shapes and values.
using PartsByHash = absl::flat_hash_map<uint64_t, RankDifference::Part>;

uint64_t HashOfPart(const Tensor& values) {
  return Hash(values.bytes(), Hash(AsBytes(values.layout().ToString())));
}

class RankComparer {
 public:
  RankComparer(const Model& model, std::vector<SavedRank> saved,
               ThreadPool* pool)
      : model_(model),
        expected_(ExpectedTensors(model)),
        saved_(std::move(saved)),
        pool_(pool) {}

  absl::StatusOr<RankComparison> Run(const Progress& progress) && {
    result_.ranks = model_.ranks();
    result_.tensors =
        std::ranges::count(expected_, false, &ExpectedTensor::is_alias);
    for (size_t index = 0; index < expected_.size(); ++index) {
      parts_by_type_.clear();
      for (int64_t rank = 0; rank < model_.ranks(); ++rank) {
        LeaveIfStopped();
        if (Has(rank, expected_[index].name))
          NPUREF_RETURN_IF_ERROR(CompareTensor(index, rank));
      }
      if (progress)
        progress(static_cast<int64_t>(index) + 1, std::ssize(expected_));
    }
    std::ranges::stable_sort(result_.differences, {}, &RankDifference::rank);
    for (int64_t rank = 0; rank < model_.ranks(); ++rank) {
      for (const auto& [name, file] : saved_[rank]) {
        if (!Has(rank, name)) result_.only_saved.insert(name);
      }
    }
    for (const auto& [types, name] : first_of_cast_) {
      result_.warnings.push_back(
          absl::StrCat("the server has ", Name(types.first), " tensors as ",
                       Name(types.second), ", such as ", Quoted(name)));
    }
    return std::move(result_);
  }

 private:
  bool Has(int64_t rank, const std::string& name) const {
    return model_.files[rank].Find(name).ok();
  }

  std::vector<SourcePlace> PlacesOf(size_t index, int64_t rank,
                                    const Shape& shape) const {
    if (model_.recipe == nullptr)
      return {{.source = index, .place = Slice::All(shape)}};
    std::vector<SourcePlace> places;
    for (const Piece& piece : model_.recipe->HoldingOf(index, rank).pieces) {
      if (piece.kind == Piece::kTwin) continue;
      if (places.empty() || places.back().source != piece.source)
        places.push_back({.source = piece.source, .place = piece.place});
      // The pieces of one source follow each other along the cut.
      Slice& place = places.back().place;
      for (int axis = 0; axis < shape.size(); ++axis)
        place.shape[axis] = piece.place.offset[axis] + piece.place.shape[axis] -
                            place.offset[axis];
    }
    return places;
  }

  // Made when a tensor first differs, and for each type that it is saved in.
  absl::StatusOr<const PartsByHash*> PartsOf(size_t index, DataType type) {
    const auto [parts, is_new] = parts_by_type_.try_emplace(type);
    for (int64_t rank = 0; is_new && rank < model_.ranks(); ++rank) {
      if (!Has(rank, expected_[index].name)) continue;
      NPUREF_ASSIGN_OR_RETURN(
          const SharedTensor want,
          ReadTensor(model_.files[rank], expected_[index].name));
      for (const auto& [source, place] :
           PlacesOf(index, rank, want.ref.layout.shape())) {
        NPUREF_ASSIGN_OR_RETURN(const Tensor values,
                                ValuesAt(want.ref, place, type, pool_));
        parts->second.try_emplace(
            HashOfPart(values),
            RankDifference::Part{.rank = rank,
                                 .source = model_.tensors[source].name});
      }
    }
    return &parts->second;
  }

  absl::Status CompareParts(size_t index, int64_t rank, const TensorRef& want,
                            const TensorRef& got) {
    const DataType type =
        TypeToCompareIn(want.layout.type(), got.layout.type());
    for (const auto& [source, place] :
         PlacesOf(index, rank, want.layout.shape())) {
      NPUREF_ASSIGN_OR_RETURN(const Tensor wanted,
                              ValuesAt(want, place, type, pool_));
      NPUREF_ASSIGN_OR_RETURN(const Tensor found,
                              ValuesAt(got, place, type, pool_));
      std::string detail = DescribeDifference(wanted, found, place.offset);
      if (detail.empty()) continue;
      RankDifference difference = {.rank = rank,
                                   .tensor = expected_[index].name,
                                   .source = model_.tensors[source].name,
                                   .detail = std::move(detail)};
      NPUREF_ASSIGN_OR_RETURN(const PartsByHash* parts, PartsOf(index, type));
      if (const auto other = parts->find(HashOfPart(found));
          other != parts->end())
        difference.holds = other->second;
      result_.differences.push_back(std::move(difference));
    }
    return absl::OkStatus();
  }

  absl::Status CompareTensor(size_t index, int64_t rank) {
    const ExpectedTensor& tensor = expected_[index];
    const auto differ_wholly = [&](std::string detail) {
      result_.differences.push_back(
          {.rank = rank, .tensor = tensor.name, .detail = std::move(detail)});
      return absl::OkStatus();
    };
    const auto file = saved_[rank].find(tensor.name);
    if (file == saved_[rank].end()) {
      // A server saves one of a tensor's names, and either will do.
      const bool has_other_name = !tensor.other_name.empty() &&
                                  saved_[rank].contains(tensor.other_name);
      return tensor.is_alias || has_other_name ? absl::OkStatus()
                                               : differ_wholly("it is missing");
    }
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor want,
                            ReadTensor(model_.files[rank], tensor.name));
    NPUREF_ASSIGN_OR_RETURN(const SharedTensor saved,
                            ReadTensor(file->second, tensor.name));
    const Layout& layout = want.ref.layout;
    const std::optional<Layout> seen = SavedLayout(saved.ref.layout, layout);
    if (!seen)
      return differ_wholly(absl::StrCat("it is ", saved.ref.layout.ToString(),
                                        ", not ", layout.ToString()));
    if (seen->type() != layout.type())
      first_of_cast_.try_emplace({layout.type(), seen->type()}, tensor.name);
    const bool is_stored_alike =
        seen->type() == layout.type() && seen->storage() == layout.storage();
    if (is_stored_alike && AsText(saved.ref.bytes) == AsText(want.ref.bytes))
      return absl::OkStatus();
    return CompareParts(index, rank, want.ref,
                        {.layout = *seen, .bytes = saved.ref.bytes});
  }

  const Model& model_;
  const std::vector<ExpectedTensor> expected_;
  const std::vector<SavedRank> saved_;
  ThreadPool* pool_;
  RankComparison result_;
  // Of the tensor that is being compared.
  std::map<DataType, PartsByHash> parts_by_type_;
  // By the packed and the saved type, where they differ.
  std::map<std::pair<DataType, DataType>, std::string> first_of_cast_;
};

}  // namespace

bool IsPackedFolder(const std::string& path) {
  if (IsFile(absl::StrCat(path, "/", kPackRecordFile))) return true;
  const auto has_first_rank = [&](std::string_view kind) {
    return IsFile(absl::StrCat(path, "/", RankFileName(0, kind)));
  };
  return std::ranges::any_of(kPackKinds, has_first_rank);
}

absl::StatusOr<RankComparison> CompareRanks(const std::string& packed,
                                            const std::string& saved,
                                            const Progress& progress,
                                            ThreadPool* pool) {
  if (!IsFolder(saved))
    return Invalid(saved, ": is not a folder of the ranks' saved weights");
  NPUREF_ASSIGN_OR_RETURN(const Model model, Model::Open({packed}, {}));
  NPUREF_ASSIGN_OR_RETURN(std::vector<SavedRank> ranks,
                          OpenSavedRanks(saved, model.ranks()));
  RankComparer comparer(model, std::move(ranks), pool);
  NPUREF_ASSIGN_OR_RETURN(RankComparison result,
                          std::move(comparer).Run(progress));
  if (result.tensors == 0)
    return Invalid(packed, ": its ranks have no tensor to compare");
  return result;
}

}  // namespace npuref
