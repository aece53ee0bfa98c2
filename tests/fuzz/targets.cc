#include "npuref/tests/fuzz/targets.h"

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/progress.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/golden/case_list.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/case_file.h"
#include "npuref/golden/check_dump.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/compare_ranks.h"
#include "npuref/model/pack.h"
#include "npuref/model/pack_record.h"
#include "npuref/model/recipe_files.h"
#include "npuref/model/recipe_plan.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/graph.h"
#include "npuref/param/placement.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/dump_slices.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/journal.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/npr_reader.h"
#include "npuref/serialization/strategy/strategy_json.h"
#include "npuref/serialization/strategy/strategy_proto.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

// Larger work would only make a run slow.
constexpr int64_t kSmall = 4096;

bool HasLongNumber(std::string_view text) {
  return std::ranges::search_n(text, 3, true, [](char c, bool) {
           return absl::ascii_isdigit(c);
         }).begin() != text.end();
}

absl::StatusOr<std::string> Saved(std::string_view input,
                                  const std::string& path) {
  std::ofstream(path, std::ios::binary) << input;
  return path;
}

// In place, so that a sanitizer sees a read past the end.
template <const FileKind& kKind>
absl::Status ReadAll(std::string_view input, const std::string& /*scratch*/) {
  FileContents contents = {
      .path = "x", .kind = kKind.name, .file = {AsBytes(input)}};
  if (!kKind.recognize(contents.file.bytes)) return Invalid("not of this kind");
  NPUREF_RETURN_IF_ERROR(kKind.read({DataType::kBFloat16}, contents));
  NPUREF_RETURN_IF_ERROR(contents.Index());
  for (size_t i = 0; i < contents.arrays.size(); ++i) {
    const ArrayInfo& info = contents.arrays[i];
    const Payload& payload = contents.payloads[i];
    NPUREF_ASSIGN_OR_RETURN(
        const Buffer decoded,
        payload.decode ? payload.decode(payload.bytes) : Buffer());
    const TensorView array = {
        info.type, info.shape,
        payload.decode ? decoded.data() : payload.bytes.data()};
    Hash(array.bytes());
    NPUREF_ASSIGN_OR_RETURN(
        const TensorNotes notes,
        contents.tensor_notes ? contents.tensor_notes(i) : TensorNotes());
    NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                            notes.LayoutOf(info.type, info.shape));
    NPUREF_RETURN_IF_ERROR(
        ToPlain({layout, array.bytes()}, info.type).status());
  }
  return absl::OkStatus();
}

// With the index's checksum made right, so that mutations get past it.
absl::Status Npr(std::string_view input, const std::string& scratch) {
  std::string file(input);
  if (file.size() >= npr::kTrailerBytes) {
    const size_t trailer = file.size() - npr::kTrailerBytes;
    if (const uint64_t size = LittleEndian(AsBytes(file).subspan(trailer, 8));
        size <= trailer)
      file.replace(
          trailer + 8, 8,
          LittleEndian(Hash(AsBytes(file).subspan(trailer - size, size)), 8));
  }
  NPUREF_RETURN_IF_ERROR(ReadAll<kNprKind>(file, scratch));
  NPUREF_ASSIGN_OR_RETURN(const std::string path,
                          Saved(file, scratch + "/model.npr"));
  return UnpackModel({path}, scratch + "/unpacked.npr").status();
}

absl::Status Dump(std::string_view input, const std::string& scratch) {
  NPUREF_RETURN_IF_ERROR(ReadAll<kDumpKind>(input, scratch));
  NPUREF_ASSIGN_OR_RETURN(const std::string path,
                          Saved(input, scratch + "/dump"));
  absl::Status status = Invalid("no operator fits");
  for (const char* op : {"MatMul", "Conv2D", "Cast"}) {
    CheckOptions options;
    options.op = op;
    if (CheckDump(path, options).ok()) status = absl::OkStatus();
  }
  return status;
}

absl::Status DumpSlices(std::string_view input,
                        const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(
      const ThreadSlices slices,
      ThreadSlices::Of("Relu.r.1.2.1700000000000000.4.0.1.0",
                       {{"attr._sgt_json_info", std::string(input)}}));
  NPUREF_ASSIGN_OR_RETURN(const Shape shape,
                          slices.ShapeOf("output", 0, {8, 4}));
  if (shape.size() != 2 || !CheckShape(shape).ok() || ElementCount(shape) > 32)
    std::abort();
  return absl::OkStatus();
}

absl::Status StrategyCheckpointProto(std::string_view input,
                                     const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(const StrategyCheckpoint strategy,
                          ReadStrategyProto(AsBytes(input)));
  const JsonField json = JsonField::Of(ToJson(strategy), "");
  Warnings warnings;
  NPUREF_RETURN_IF_ERROR(
      StrategyProto(ReadStrategyJson(json), warnings).status());
  for (const auto& [name, layout, unknown] : strategy.parameters) {
    const Shape shape(static_cast<int>(layout.tensor_map.size()), 48);
    if (layout.Check(shape).ok())
      NPUREF_RETURN_IF_ERROR(
          layout.WholeShape(layout.ShardOf(shape, layout.devices() - 1).shape())
              .status());
  }
  return Placement::Make(strategy).status();
}

absl::Status CaseFileText(std::string_view input, const std::string& scratch) {
  NPUREF_ASSIGN_OR_RETURN(const std::string path,
                          Saved(input, scratch + "/case.json"));
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(const CaseFile file, CaseFile::Load(path, warnings));
  bool small = file.cases.size() <= 4 && !HasLongNumber(input);
  for (size_t i = 0; i < file.cases.size() && small; ++i) {
    NPUREF_ASSIGN_OR_RETURN(const JsonField root,
                            JsonField::Parse(file.cases[i].json));
    NPUREF_ASSIGN_OR_RETURN(const Case spec, Case::Read(root, path));
    for (const CaseTensor& tensor : spec.inputs)
      small &= tensor.shape && (!CheckShape(*tensor.shape).ok() ||
                                ElementCount(*tensor.shape) <= kSmall);
  }
  if (!small) return absl::OkStatus();
  const std::string folder = scratch + "/golden";
  std::filesystem::remove_all(folder);
  NPUREF_RETURN_IF_ERROR(WriteGolden(path, folder).status());
  return CompareFolders(folder, folder, {.metrics = true}).status();
}

// Fails if a row is skipped. Only small cases are computed.
template <const char* kExtension>
absl::Status VendorFile(std::string_view input, const std::string& scratch) {
  NPUREF_ASSIGN_OR_RETURN(const std::string path,
                          Saved(input, scratch + "/cases" + kExtension));
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(CaseFile file, CaseFile::Load(path, warnings));
  if (!file.skips_bad_cases) return Invalid("not of this kind");
  MarkSkippedCases(path, {}, file, nullptr);
  for (const CaseText& text : file.cases) {
    if (!text.skip_reason.empty()) return Invalid(text.skip_reason);
  }
  if (file.cases.size() > 4 || HasLongNumber(input)) return absl::OkStatus();
  const std::string folder = scratch + "/golden";
  std::filesystem::remove_all(folder);
  NPUREF_RETURN_IF_ERROR(WriteGolden(path, folder).status());
  return CompareFolders(folder, folder).status();
}

constexpr char kCsv[] = ".csv";
constexpr char kJson[] = ".json";

absl::Status GraphFile(std::string_view input, const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Parse(input));
  const Graph graph = ReadGraph(root);
  const int64_t dies = ReadDies(root);
  NPUREF_RETURN_IF_ERROR(root.status());
  Warnings warnings;
  const absl::Status chosen = ChooseFormats(graph, {}, warnings).status();
  return DiePlan::Make(graph, dies).ok() ? absl::OkStatus() : chosen;
}

// A small checkpoint with the names that the presets look for.
absl::StatusOr<std::string> SmallCheckpoint(const std::string& scratch) {
  const std::string folder = scratch + "/checkpoint";
  std::string path = folder + "/model.safetensors";
  if (IsFile(path)) return path;
  std::vector<ArrayInfo> arrays = {
      {"model.embed_tokens.weight", DataType::kFloat16, {5, 4}},
      {"h.0.attn.c_attn.weight", DataType::kFloat32, {2, 12}},
      {"step", DataType::kInt64, {}},
      {"none", DataType::kInt8, {0, 2}}};
  for (const char* layer :
       {"q", "k", "v", "o", "experts.0.down", "experts.1.down"})
    arrays.push_back(
        {absl::StrCat("l.", layer, "_proj.weight"), DataType::kInt8, {4, 4}});
  std::vector<uint8_t> data(kSmall);
  std::iota(data.begin(), data.end(), 0);
  std::filesystem::create_directories(folder);
  std::ofstream(folder + "/config.json")
      << R"({"num_attention_heads": 4, "num_key_value_heads": 1, "n_head": 2, "hidden_size": 4, "ascend": true, "tie_word_embeddings": true, "a": {"b": [2]}})";
  NPUREF_RETURN_IF_ERROR(WriteArrays(path, arrays, [&](size_t i) {
    return Array{{arrays[i].type, arrays[i].shape,
                  reinterpret_cast<const std::byte*>(&data[i])}};
  }));
  return path;
}

// What a recipe packs must pass a check against itself, and unpack. Unless it
// is cast, it must give the very bytes again.
absl::Status RecipeFile(std::string_view input, const std::string& scratch) {
  NPUREF_ASSIGN_OR_RETURN(const std::string model, SmallCheckpoint(scratch));
  PackOptions options;
  options.tp = 2;
  NPUREF_ASSIGN_OR_RETURN(options.recipe,
                          Saved(input, scratch + "/recipe.json"));
  NPUREF_ASSIGN_OR_RETURN(const Json recipe, LoadRecipe(options.recipe));
  // Padding could make a huge tensor.
  const std::string text = CompactJsonText(recipe);
  const auto is_numeric = [](char c, bool) {
    return absl::ascii_isdigit(c) || c == '+';
  };
  if (!std::ranges::search_n(text, 4, true, is_numeric).empty())
    return absl::OkStatus();

  const std::string packed = scratch + "/packed";
  const std::string again = scratch + "/again.safetensors";
  NPUREF_RETURN_IF_ERROR(PackModel({model}, packed, options).status());
  const absl::StatusOr<RankComparison> comparison =
      CompareRanks(packed, packed);
  if ((comparison.ok() && !comparison->passed()) ||
      !UnpackModel({packed}, again).ok())
    std::abort();
  const bool is_same =
      AsText(MapFile(again)->bytes) == AsText(MapFile(model)->bytes);
  if (!is_same && !absl::StrContains(text, "\"cast\"")) std::abort();
  return absl::OkStatus();
}

absl::Status PackRecordText(std::string_view input,
                            const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(PackRecord record, PackRecord::Parse(input));
  NPUREF_ASSIGN_OR_RETURN(const std::unique_ptr<RecipePlan> plan,
                          RecipePlan::Make(std::move(record)));
  for (size_t index = 0; index < plan->tensors.size(); ++index) {
    const Holding holding = plan->HoldingOf(index, plan->ranks - 1);
    int64_t filled = 0;
    for (const Piece& piece : holding.pieces)
      filled +=
          piece.kind == Piece::kTwin ? 0 : ElementCount(piece.place.shape);
    if (filled != ElementCount(holding.shape)) std::abort();
  }
  return absl::OkStatus();
}

absl::Status FormatText(std::string_view input,
                        const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(DataType::kInt8, {5, 19, 3, 2},
                                       {std::string(input), "NCHW"}));
  if (layout.byte_size() > 256 * kSmall) return absl::OkStatus();
  NPUREF_ASSIGN_OR_RETURN(const Tensor stored,
                          RandomTensor(layout, 1, std::nullopt, nullptr));
  NPUREF_ASSIGN_OR_RETURN(const Tensor back,
                          ToPlain(stored.ref(), DataType::kInt8));
  const Tensor plain =
      RandomTensor(back.layout(), 1, std::nullopt, nullptr).value();
  if (AsText(back.bytes()) != AsText(plain.bytes())) std::abort();
  return absl::OkStatus();
}

absl::Status Multiply(const MatMulOptions& options) {
  static const auto* const kOperand =
      new Tensor(RandomTensor(*Layout::Make(DataType::kFloat16, {2, 8, 8}), 1,
                              std::nullopt, nullptr)
                     .value());
  return MatMul(kOperand->ref(), kOperand->ref(), options).status();
}

absl::Status UnitText(std::string_view input, const std::string& /*scratch*/) {
  return Rule::Parse(input).ok() ? absl::OkStatus()
                                 : Multiply({.unit = std::string(input)});
}

absl::Status StrategyText(std::string_view input,
                          const std::string& /*scratch*/) {
  NPUREF_ASSIGN_OR_RETURN(const Strategy strategy, Strategy::Parse(input));
  return Multiply({.distribution = Distribution{strategy}});
}

// Follows a journal that a dead writer has left. No journal may reach the file
// beside its folder.
absl::Status Journal(std::string_view input, const std::string& scratch) {
  namespace fs = std::filesystem;
  const std::string folder = scratch + "/journaled";
  fs::remove_all(folder);
  fs::create_directories(folder + "/.npuref-partial");
  for (const char* name : {"/a", "/.npuref-partial/0.old", "/../beside"})
    std::ofstream(folder + name) << name;
  std::ofstream(folder + "/.npuref-journal", std::ios::binary) << input;
  absl::Status status = UndoUnfinishedChanges(folder);
  std::string beside;
  std::ifstream(scratch + "/beside") >> beside;
  if (beside != "/../beside") std::abort();
  return status;
}

constexpr FuzzTarget kTargets[] = {{"npy", ReadAll<kNpyKind>},
                                   {"npz", ReadAll<kNpzKind>},
                                   {"safetensors", ReadAll<kSafetensorsKind>},
                                   {"ckpt", ReadAll<kCkptKind>},
                                   {"npr", Npr},
                                   {"dump", Dump},
                                   {"dump_slices", DumpSlices},
                                   {"strategy_proto", StrategyCheckpointProto},
                                   {"case", CaseFileText},
                                   {"ttk", VendorFile<kCsv>},
                                   {"atk", VendorFile<kJson>},
                                   {"graph", GraphFile},
                                   {"recipe", RecipeFile},
                                   {"packing", PackRecordText},
                                   {"journal", Journal},
                                   {"format", FormatText},
                                   {"unit", UnitText},
                                   {"strategy_text", StrategyText}};

}  // namespace

std::span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace npuref
