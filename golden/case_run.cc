#include "npuref/golden/case_run.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/share.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/golden/alias.h"
#include "npuref/golden/case.h"
#include "npuref/golden/dressing.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/poison.h"
#include "npuref/golden/random_tensor.h"
#include "npuref/serialization/checksum.h"
#include "npuref/serialization/json.h"
#include "npuref/serialization/mapped_file.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

struct CaseOp {
  std::string_view name;
  absl::Status (*write)(const GoldenJob& job);
};

constexpr CaseOp kOps[] = {
    {"MatMul", WriteMatMulGolden},
    {"BatchMatMul", WriteMatMulGolden},
    {"TransData", WriteTransDataGolden},
    {"Conv2D", WriteGraphGolden},
    {"Add", WriteGraphGolden},
    {"ReLU", WriteGraphGolden},
    {"LeakyReLU", WriteGraphGolden},
    {"Cast", WriteGraphGolden},
    {"Graph", WriteGraphGolden},
    {"AllReduce", WriteCollectiveGolden},
    {"ReduceScatter", WriteCollectiveGolden},
    {"AllGather", WriteCollectiveGolden},
    {"AllToAll", WriteCollectiveGolden},
    {"Broadcast", WriteCollectiveGolden},
    {"Redistribute", WriteRedistributeGolden},
};

absl::StatusOr<const CaseOp*> FindOp(const Case& spec) {
  const CaseOp* op = std::ranges::find_if(kOps, [&](const CaseOp& o) {
    return absl::EqualsIgnoreCase(o.name, spec.op);
  });
  if (op != std::end(kOps)) return op;
  const auto name = [](std::string* out, const CaseOp& o) {
    out->append(o.name);
  };
  return spec.root["op"].Check(Invalid(
      Quoted(spec.op), " is not one of ", absl::StrJoin(kOps, ", ", name),
      "; say which is meant with --as, or compute it yourself with "
      "--inputs-only and --expected"));
}

std::optional<Poison> PoisonOf(const Case& spec, const std::string& fallback) {
  const JsonField field = spec.root["poison"];
  std::string text = fallback;
  if (field)
    text = field.IsBool()   ? (field.Bool() ? "nan" : "")
           : field.IsText() ? field.Text()
                            : absl::StrCat(field.Integer());
  return text.empty() ? std::nullopt
                      : std::optional(field.Take(Poison::Parse(text)));
}

// A checksum of all that the golden's bytes depend on.
absl::StatusOr<std::string> StampOf(const Case& spec,
                                    const GoldenOptions& options,
                                    const std::string& expected) {
  std::string all =
      absl::StrCat(kVersion, " ", CompactJsonText(spec.root.value()),
                   options.inputs_only, options.poison, " ", options.tree);
  for (const CaseTensor& input : spec.inputs) {
    if (input.file.empty()) continue;
    const absl::StatusOr<Array> array = spec.FileOf(input);
    NPUREF_RETURN_IF_ERROR(input.field.Check(array.status()));
    absl::StrAppend(&all, Name(array->view.type), ToString(array->view.shape),
                    Checksum(array->view.bytes()));
  }
  for (const CaseTensor& output : spec.outputs) {
    if (expected.empty()) break;
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes file,
                            MapFile(ExpectedFile(expected, output.name)));
    all += Checksum(file.bytes);
  }
  return Checksum(AsBytes(all));
}

bool IsUpToDate(const std::string& folder, const std::string& stamp) {
  const absl::StatusOr<Manifest> old = Manifest::Read(folder);
  if (!old.ok() || old->root["stamp"].value() != stamp || old->root["partial"])
    return false;
  return std::ranges::all_of(old->files,
                             [&](const GoldenFile& file) {
                               return file.checksum.empty() ||
                                      old->Load(file).ok();
                             }) &&
         std::ranges::all_of(old->root["extra_files"].ItemsIfAny(),
                             [&](const JsonField& extra) {
                               return MapFile(folder + "/" + extra.Text()).ok();
                             });
}

}  // namespace

absl::StatusOr<GoldenReport> CaseRun::Write(const CaseText& text,
                                            const std::string& folder) const {
  GoldenReport report;
  const std::string label =
      file.is_suite ? absl::StrCat(path, ": case ", Quoted(text.name)) : path;
  const bool external = options.inputs_only || !options.expected.empty();
  NPUREF_ASSIGN_OR_RETURN(const JsonField given,
                          Within(label, JsonField::Parse(text.json)));
  Json json = given.value();
  if (!external)
    NPUREF_RETURN_IF_ERROR(
        Within(label, ApplyAlias(options.as, path, json, report.warnings)));
  NPUREF_ASSIGN_OR_RETURN(
      const Case spec, Case::Read(JsonField::Of(std::move(json), label), path));
  NPUREF_ASSIGN_OR_RETURN(const CaseOp* op, external ? nullptr : FindOp(spec));
  NPUREF_ASSIGN_OR_RETURN(const Dressing::Tree tree,
                          Dressing::ParseTree(options.tree));
  const std::optional<Poison> poison = PoisonOf(spec, options.poison);
  if (const JsonField rule = spec.root["rule"])
    rule.Take(Rule::Parse(rule.Text()));
  if (!external && spec.root["attrs"])
    spec.root["attrs"].Fail(
        "it goes with \"as\"; write the attributes as keys of the case");
  const std::string expected = options.expected.empty() || !file.is_suite
                                   ? options.expected
                                   : options.expected + "/" + text.name;
  NPUREF_ASSIGN_OR_RETURN(const std::string stamp,
                          StampOf(spec, options, expected));
  NPUREF_RETURN_IF_ERROR(spec.root.status());

  // Processes that share a suite take whole cases. Of one case without ranks,
  // the first process takes all.
  std::optional<Share> share = options.share;
  if (share && share->count > 0) {
    const bool has_ranks =
        spec.root["strategy"] || spec.root["dev_matrix"] ||
        (op != nullptr && (op->write == WriteCollectiveGolden ||
                           op->write == WriteRedistributeGolden));
    if (!file.is_suite && !has_ranks && share->index > 0) return report;
    if (file.is_suite || !has_ranks) share.reset();
  }
  if (file.is_suite && !share && !options.force && IsUpToDate(folder, stamp))
    return GoldenReport{.up_to_date = 1};

  GoldenWriter writer;
  NPUREF_RETURN_IF_ERROR(
      writer.Open(folder, share ? absl::StrCat("-", share->index) : ""));
  writer.header().update({{"op", external ? spec.op : op->name},
                          {"seed", spec.seed},
                          {"generator", kGenerator},
                          {"case_xxh3", file.checksum},
                          {"stamp", stamp},
                          {"case", spec.root.value()}});
  if (external) writer.header()["external"] = true;
  if (share) writer.header()["partial"] = true;
  // Without whole inputs in the folder, a comparison makes them again.
  if ((share || (op != nullptr && op->write == WriteCollectiveGolden)) &&
      std::ranges::any_of(spec.inputs, [](const CaseTensor& input) {
        return !input.file.empty();
      }))
    writer.header()["case_path"] = std::filesystem::absolute(path);
  Dressing dressing(spec, writer, tree, poison);
  const GoldenJob job = {spec, writer, share, pool, report.warnings};
  const absl::Status status =
      external ? WriteExternalGolden(job, expected) : op->write(job);
  if (!status.ok())
    return status.message().starts_with(label)
               ? status
               : Invalid(label, ": ",
                         absl::StripPrefix(status.message(), path + ": "));
  NPUREF_RETURN_IF_ERROR(dressing.Finish());
  NPUREF_ASSIGN_OR_RETURN(report.files,
                          writer.Commit(/*extend=*/share.has_value()));
  return report;
}

}  // namespace npuref
