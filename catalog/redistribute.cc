// Redistribute: a tensor that goes from one sharding to another.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/plan_json.h"
#include "npuref/layout/redistribution.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

class RedistributeProblem : public Problem {
 public:
  RedistributeProblem(Layout output, Redistribution move, CastOptions cast)
      : Problem({std::move(output)}), move_(std::move(move)), cast_(cast) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override {
    return Only(Tensor::Copy(*inputs[0], outputs()[0], cast_, pool));
  }

  absl::Status Describe(Inputs inputs, Json& manifest) const override {
    manifest["plan"] = ToJson(move_, inputs[0]->layout.type());
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override {
    NPUREF_ASSIGN_OR_RETURN(const Slice box, result.part.BoxIn(move_.shape));
    return Derivation{.operands = {*inputs[0]}, .box = box, .cast = cast_};
  }

  int64_t ranks() const override {
    return std::max(move_.from.devices(), move_.to.devices());
  }

  absl::Status RunRanks(Inputs inputs, std::span<const int64_t> wanted,
                        RankSink sink, ThreadPool* pool) const override {
    const TensorRef& whole = *inputs[0];
    std::vector<TensorRef> old_slices;
    for (int64_t rank = 0; rank < move_.from.devices(); ++rank) {
      NPUREF_ASSIGN_OR_RETURN(
          TensorRef slice,
          Window(whole, move_.from.SliceOf(move_.shape, rank)));
      old_slices.push_back(std::move(slice));
    }
    const Layout& out = outputs()[0];
    for (const int64_t rank : wanted) {
      if (rank < move_.from.devices()) {
        NPUREF_RETURN_IF_ERROR(
            GiveSlice(sink, RankTensor::kInput, 0, rank, whole,
                      move_.from.SliceOf(move_.shape, rank)));
      }
      if (rank >= move_.to.devices()) continue;
      const Slice slice = move_.to.SliceOf(move_.shape, rank);
      NPUREF_ASSIGN_OR_RETURN(
          const Layout layout,
          Layout::Make(out.type(), slice.shape, out.storage()));
      NPUREF_ASSIGN_OR_RETURN(
          const Tensor tensor,
          move_.Assemble(rank, old_slices, layout, cast_, pool));
      NPUREF_RETURN_IF_ERROR(sink({.role = RankTensor::kOutput,
                                   .port = 0,
                                   .rank = rank,
                                   .values = tensor.ref(),
                                   .offset = slice.offset}));
    }
    return absl::OkStatus();
  }

 private:
  const Redistribution move_;
  const CastOptions cast_;
};

Sharding ReadSharding(const JsonField& field) {
  field.AllowOnly({"dev_matrix", "tensor_map"});
  return {.dev_matrix = field["dev_matrix"].List(),
          .tensor_map = field["tensor_map"].List()};
}

absl::StatusOr<std::unique_ptr<Problem>> BindRedistribute(const Call& given) {
  const Layout& whole = *given.inputs[0];
  const Redistribution move = {.shape = whole.shape(),
                               .from = ReadSharding(given.options["from"]),
                               .to = ReadSharding(given.options["to"])};
  NPUREF_RETURN_IF_ERROR(given.options.status());
  NPUREF_RETURN_IF_ERROR(move.Check());
  Call call = given;
  std::optional<Storage>& storage = call.outputs[0].storage;
  if (!storage) storage.emplace();
  if (storage->origin.empty()) storage->origin = whole.storage().origin;
  NPUREF_ASSIGN_OR_RETURN(Layout output,
                          call.PlainOutput(0, whole.type(), whole.shape()));
  const CastOptions cast = ReadCastTo(output.type(), call.options);
  return std::make_unique<RedistributeProblem>(std::move(output), move, cast);
}

constexpr Port kRedistributeInputs[] = {
    {.name = "x", .help = "The whole tensor"}};
constexpr Port kRedistributeOutputs[] = {
    {.name = "y",
     .help = "The same values, perhaps in another type and format"}};
constexpr Option kRedistributeOptions[] = {
    {.name = "from",
     .kind = Option::kSharding,
     .help = "How the ranks hold it before"},
    {.name = "to",
     .kind = Option::kSharding,
     .help = "How they hold it afterwards"},
    kRoundOption,
    kSaturateOption};

}  // namespace

extern const Operator kRedistribute = {
    .name = "Redistribute",
    .summary = "Moves a tensor from one sharding to another",
    .inputs = kRedistributeInputs,
    .outputs = kRedistributeOutputs,
    .options = kRedistributeOptions,
    .example = R"({"from": {"dev_matrix": [2], "tensor_map": [-1, 0]},
        "to": {"dev_matrix": [3], "tensor_map": [0, -1]},
        "inputs": [{"name": "x", "dtype": "float32", "shape": [6, 4]}],
        "outputs": [{"name": "y", "dtype": "float16"}]})",
    .bind = BindRedistribute,
    .can_be_node = false};

}  // namespace npuref
