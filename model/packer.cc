#include "npuref/model/packer.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "npuref/base/buffer.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/cast_losses.h"
#include "npuref/model/earlier_pack.h"
#include "npuref/model/holding.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/tensor_source.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/npr_notes.h"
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
  for (const PackedTensor& tensor : plan.tensors)
    index_bytes += kBytesPerTensor + 4 * std::ssize(tensor.name);
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const auto spare_descriptors = static_cast<int64_t>(
      std::min<rlim_t>(descriptors.rlim_cur / 4, kMostFiles));
  return std::max<int64_t>(
      std::min(kIndexBudget / index_bytes, spare_descriptors), 1);
}

// So many tensors get a warning of their own for what a cast has lost.
constexpr int64_t kMostLossWarnings = 8;

// Scratch may take as much as the largest of the model's tensors, or else this.
constexpr int64_t kLeastScratchBudget = 16 << 20;

// Waking a thread costs more than writing fewer bytes than this.
constexpr int64_t kSmallestWorthAThread = 128 << 10;

// A tensor that is ready for a rank's file.
struct PendingWrite {
  int64_t rank;
  TensorRef tensor;
};

class Packer {
 public:
  Packer(const Model& model, const PackPlan& plan, const PackOptions& options,
         ThreadPool* pool, ModelReport& report)
      : model_(model),
        plan_(plan),
        options_(options),
        reader_(model, pool),
        report_(report),
        losses_counted_(model.tensors.size()) {
    for (const ModelTensor& tensor : model.tensors)
      scratch_budget_ = std::max(
          scratch_budget_, ByteSize(tensor.type, ElementCount(tensor.shape)));
  }

  absl::Status Run(const std::string& path) {
    NPUREF_ASSIGN_OR_RETURN(ranks_,
                            options_.share.value_or(Share()).Of(plan_.ranks));
    report_.tensors = std::ssize(plan_.tensors);
    report_.ranks = ranks_.size();
    const int64_t at_once = FilesAtOnce(plan_);
    for (const PackedTensor& tensor : plan_.tensors)
      total_ += Work(tensor) * CeilDiv(ranks_.size(), at_once);
    if (ranks_.size() == 0) return absl::OkStatus();

    NPUREF_RETURN_IF_ERROR(folder_.Open(path, options_.share));
    const std::optional<Rounding> rounding = plan_.cast.rounding;
    AddToRun(absl::StrCat(plan_.record_text, plan_.ranks,
                          rounding ? Name(*rounding) : "",
                          plan_.cast.saturate));
    // Its tensors count towards the run, which it learns only at the end.
    TensorWriter dropped;
    if (!plan_.dropped.empty()) NPUREF_RETURN_IF_ERROR(WriteDropped(dropped));
    for (int64_t rank = ranks_.begin; rank < ranks_.end; rank += at_once)
      NPUREF_RETURN_IF_ERROR(
          WriteRanks(rank, std::min(ranks_.end, rank + at_once)));
    if (!plan_.dropped.empty()) NPUREF_RETURN_IF_ERROR(Commit(dropped));
    NPUREF_RETURN_IF_ERROR(
        folder_.Write(plan_.record_name, AsBytes(plan_.record_text)));
    if (lossy_tensors_ > kMostLossWarnings)
      report_.warnings.push_back(absl::StrCat(
          "casts lose values of ", lossy_tensors_, " tensors in all: ",
          report_.overflowed, " overflow, and ", report_.flushed, " become 0"));

    const NewPack pack = {.source = model_,
                          .kind = options_.kind,
                          .ranks = plan_.ranks,
                          .written = ranks_};
    folder_.WhenLocked([&] { return TakeOverEarlierPack(pack, folder_); });
    return folder_.Commit();
  }

 private:
  // By their numbers in the model.
  using Sources = std::map<size_t, TensorSource>;

  int64_t Work(const PackedTensor& tensor) const {
    int64_t work = 1;
    for (const size_t source : tensor.sources)
      work += ElementCount(model_.tensors[source].shape);
    return work;
  }

  void AddToRun(std::string_view fact) { run_ = Hash(AsBytes(fact), run_); }

  absl::Status AddToRun(TensorSource& source) {
    NPUREF_ASSIGN_OR_RETURN(const uint64_t checksum, source.Checksum());
    AddToRun(absl::StrCat(checksum));
    return absl::OkStatus();
  }

  FileNotes NotesOfFile(int64_t rank) const {
    FileNotes notes = {.metadata = plan_.metadata,
                       .rank = plan_.NotesOfRank(rank),
                       .crc = options_.crc};
    notes.metadata.insert(model_.metadata.begin(), model_.metadata.end());
    return notes;
  }

  absl::Status Commit(TensorWriter& writer) const {
    writer.SetRun(run_);
    return writer.Commit();
  }

  absl::Status WriteDropped(TensorWriter& writer) {
    std::vector<ArrayInfo> arrays;
    for (const size_t index : plan_.dropped)
      arrays.push_back(plan_.ViewOf(index));
    NPUREF_RETURN_IF_ERROR(
        writer.Open(kDroppedFile, arrays, NotesOfFile(0), &folder_));
    for (size_t i = 0; i < arrays.size(); ++i) {
      TensorSource source(reader_, plan_.dropped[i]);
      NPUREF_RETURN_IF_ERROR(source.CheckReplicas());
      NPUREF_RETURN_IF_ERROR(AddToRun(source));
      NPUREF_RETURN_IF_ERROR(source.View(arrays[i]));
      NPUREF_ASSIGN_OR_RETURN(const TensorView whole,
                              source.ReadWhole(arrays[i].type, scratch_[0]));
      NPUREF_RETURN_IF_ERROR(writer.Add(whole));
    }
    return absl::OkStatus();
  }

  absl::Status Open(int64_t rank, TensorWriter& writer) {
    std::vector<ArrayInfo> arrays;
    for (size_t index = 0; index < plan_.tensors.size(); ++index) {
      if (!plan_.Holds(index, rank)) continue;
      const PackedTensor& tensor = plan_.tensors[index];
      const absl::StatusOr<Layout> layout = plan_.LayoutOf(index, rank);
      NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, layout.status()));
      arrays.push_back({.name = tensor.name,
                        .type = tensor.type,
                        .shape = layout->storage_shape()});
    }
    FileNotes notes = NotesOfFile(rank);
    if (rank == 0) notes.kept_header = model_.KeptHeader();
    return writer.Open(RankFileName(rank, options_.kind), std::move(arrays),
                       notes, &folder_);
  }

  absl::Status CheckTwins(const PackedTensor& tensor, Sources& sources) {
    Buffer twin_scratch;
    for (size_t position = 0; position < tensor.sources.size(); ++position) {
      if (position % tensor.twins == 0) continue;
      const size_t twin = tensor.sources[position];
      const size_t kept = tensor.sources[position - position % tensor.twins];
      const DataType type = plan_.ViewOf(kept).type;
      NPUREF_ASSIGN_OR_RETURN(const TensorView one,
                              sources.at(kept).ReadWhole(type, scratch_[0]));
      NPUREF_ASSIGN_OR_RETURN(const TensorView other,
                              sources.at(twin).ReadWhole(type, twin_scratch));
      if (AsText(one.bytes()) == AsText(other.bytes())) continue;
      return InTensor(
          model_.tensors[twin].name,
          Invalid("it differs from ", Quoted(model_.tensors[kept].name),
                  ", but a rank holds both as the one tensor ",
                  Quoted(tensor.name)));
    }
    return absl::OkStatus();
  }

  absl::Status CountLosses(const PackedTensor& tensor, size_t index,
                           TensorSource& source) {
    std::vector<DataType> types = tensor.earlier_types;
    types.push_back(tensor.type);
    const DataType from = source.stored_type();
    const auto is_opaque = [](DataType type) {
      return Info(type).kind == TypeKind::kOpaque;
    };
    const bool is_cast = types.size() > 1 || from != tensor.type;
    if (!is_cast || losses_counted_[index] || is_opaque(from) ||
        std::ranges::any_of(types, is_opaque))
      return absl::OkStatus();
    losses_counted_[index] = true;
    NPUREF_ASSIGN_OR_RETURN(const TensorView values,
                            source.ReadWhole(from, scratch_[0]));
    const CastLosses losses =
        CountCastLosses(values, types, plan_.cast, reader_.pool());
    report_.overflowed += losses.overflowed;
    report_.flushed += losses.flushed;
    if (losses.overflowed + losses.flushed == 0 ||
        ++lossy_tensors_ > kMostLossWarnings)
      return absl::OkStatus();
    report_.warnings.push_back(absl::StrCat(
        "tensor ", Quoted(model_.tensors[index].name), ": as ",
        Name(tensor.type), ", ", losses.overflowed,
        " of its values overflow, and ", losses.flushed, " become 0"));
    return absl::OkStatus();
  }

  // `first` is the first of the ranks that are being written. What has to be
  // done only once is done with the first batch of them.
  absl::Status OpenSources(const PackedTensor& tensor, int64_t first,
                           Sources& sources) {
    const bool is_first_batch = first == ranks_.begin;
    if (is_first_batch)
      AddToRun(absl::StrCat(tensor.name, " ", Name(tensor.type), " ",
                            EncodeStorage(tensor.storage).text()));
    for (const size_t index : tensor.sources) {
      TensorSource& source =
          sources.try_emplace(index, reader_, index).first->second;
      if (first == 0 && !tensor.alias_of)
        NPUREF_RETURN_IF_ERROR(source.CheckReplicas());
      if (is_first_batch && !tensor.alias_of && options_.kind == "npr")
        NPUREF_RETURN_IF_ERROR(AddToRun(source));
      NPUREF_RETURN_IF_ERROR(source.View(plan_.ViewOf(index)));
      if (is_first_batch)
        NPUREF_RETURN_IF_ERROR(CountLosses(tensor, index, source));
    }
    return is_first_batch ? CheckTwins(tensor, sources) : absl::OkStatus();
  }

  // A rank's tensor, which lasts until the next call with that scratch.
  absl::StatusOr<Bytes> Make(const PackedTensor& tensor, const Holding& holding,
                             const Layout& layout, Sources& sources,
                             Buffer& scratch) {
    const auto source_of = [&](size_t index) -> TensorSource& {
      return sources.at(index);
    };
    if (tensor.earlier_types.empty())
      return TensorSource::Assemble(holding, layout, source_of,
                                    plan_.cast.To(layout.type()), scratch);
    // Each further cast rounds again, and so takes a pass of its own.
    NPUREF_ASSIGN_OR_RETURN(
        const Layout plain,
        Layout::Make(tensor.earlier_types[0], layout.shape()));
    NPUREF_ASSIGN_OR_RETURN(
        const Bytes bytes,
        TensorSource::Assemble(holding, plain, source_of,
                               plan_.cast.To(plain.type()), scratch));
    TensorRef values = {.layout = plain, .bytes = bytes};
    for (size_t step = 1; step <= tensor.earlier_types.size(); ++step) {
      NPUREF_ASSIGN_OR_RETURN(
          const Layout next,
          step < tensor.earlier_types.size()
              ? Layout::Make(tensor.earlier_types[step], layout.shape())
              : layout);
      NPUREF_ASSIGN_OR_RETURN(
          cast_again_, Tensor::Copy(values, next, plan_.cast.To(next.type()),
                                    reader_.pool()));
      values = cast_again_->ref();
    }
    return values.bytes;
  }

  // How many ranks' tensors of about that size to make before writing them.
  // Most of the time goes into the kernel's writing, which several threads can
  // share if each has a file of its own.
  size_t ReserveScratch(const PackedTensor& tensor, int64_t bytes) {
    const bool is_shared =
        bytes >= kSmallestWorthAThread && tensor.earlier_types.empty();
    const size_t count = is_shared
                             ? std::clamp<int64_t>(scratch_budget_ / bytes, 1,
                                                   ThreadCount(reader_.pool()))
                             : 1;
    if (scratch_.size() < count) scratch_.resize(count);
    int64_t total = 0;
    for (size_t i = 0; i < scratch_.size(); ++i)
      total += std::max(scratch_[i].size(), i < count ? bytes : 0);
    if (scratch_.size() > 1 && total > scratch_budget_)
      scratch_ = std::vector<Buffer>(count);
    return count;
  }

  absl::Status Write(size_t index, const std::vector<PendingWrite>& pending,
                     int64_t first, std::vector<TensorWriter>& writers) {
    int64_t bytes = 0;
    for (const PendingWrite& write : pending)
      bytes += std::ssize(write.tensor.bytes);
    report_.bytes += bytes;
    return TryParallelFor(
        bytes >= kSmallestWorthAThread ? reader_.pool() : nullptr,
        std::ssize(pending), [&](int64_t task, int /*worker*/) {
          const auto& [rank, tensor] = pending[task];
          TensorNotes notes = TensorNotes::Of(tensor.layout);
          plan_.AddNotes(index, rank, notes);
          return writers[rank - first].Add(tensor.stored(), notes);
        });
  }

  absl::Status WriteTensorOfRanks(size_t index, int64_t first,
                                  std::vector<TensorWriter>& writers) {
    const PackedTensor& tensor = plan_.tensors[index];
    Sources sources;
    NPUREF_RETURN_IF_ERROR(OpenSources(tensor, first, sources));

    std::vector<std::optional<Holding>> waiting(writers.size());
    for (int64_t i = 0; i < std::ssize(waiting); ++i) {
      if (plan_.Holds(index, first + i))
        waiting[i] = plan_.HoldingOf(index, first + i);
    }
    std::vector<PendingWrite> pending;
    size_t made = 0;
    size_t at_once = 0;
    for (int64_t i = 0; i < std::ssize(waiting); ++i) {
      if (!waiting[i]) continue;
      const Holding holding = *waiting[i];
      NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                              plan_.LayoutOf(index, first + i));
      if (made == 0) at_once = ReserveScratch(tensor, layout.byte_size());
      const absl::StatusOr<Bytes> bytes =
          Make(tensor, holding, layout, sources, scratch_[made++]);
      NPUREF_RETURN_IF_ERROR(InTensor(tensor.name, bytes.status()));
      // Each holding is made once, for all the ranks that have it.
      for (int64_t j = i; j < std::ssize(waiting); ++j) {
        if (waiting[j] != holding) continue;
        waiting[j].reset();
        pending.push_back(
            {.rank = first + j, .tensor = {.layout = layout, .bytes = *bytes}});
      }
      if (made < at_once) continue;
      NPUREF_RETURN_IF_ERROR(
          Write(index, std::exchange(pending, {}), first, writers));
      made = 0;
    }
    return Write(index, pending, first, writers);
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
    for (TensorWriter& writer : writers) NPUREF_RETURN_IF_ERROR(Commit(writer));
    return absl::OkStatus();
  }

  const Model& model_;
  const PackPlan& plan_;
  const PackOptions& options_;
  PartReader reader_;
  ModelReport& report_;
  OutputFolder folder_;
  // One for each of the tensors that are being written at once.
  std::vector<Buffer> scratch_ = std::vector<Buffer>(1);
  int64_t scratch_budget_ = kLeastScratchBudget;
  std::optional<Tensor> cast_again_;
  Share::Range ranks_;
  // See RankNotes::run. It is complete once the first files have all their
  // tensors.
  uint64_t run_ = 0;
  // By source, so that an alias does not count them again.
  std::vector<bool> losses_counted_;
  int64_t lossy_tensors_ = 0;
  int64_t done_ = 0;
  int64_t total_ = 0;
};

}  // namespace

absl::Status WritePack(const Model& model, const PackPlan& plan,
                       const PackOptions& options, const std::string& folder,
                       ThreadPool* pool, ModelReport& report) {
  return Packer(model, plan, options, pool, report).Run(folder);
}

}  // namespace npuref
