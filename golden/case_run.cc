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
#include "npuref/golden/exact_sums.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/json/json.h"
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

// A case, with all that its options make of it.
struct CheckedCase {
  Case spec;
  // Null if the user computes the outputs.
  const CaseOp* op;
  Dressing::Tree tree;
  std::optional<Poison> poison;
  // The folder of the user's outputs.
  std::string expected;
  std::string stamp;
};

absl::StatusOr<CheckedCase> CheckCase(const CaseRun& run, const CaseText& text,
                                      const std::string& label,
                                      Warnings& warnings) {
  const GoldenOptions& options = run.options;
  const bool external = options.inputs_only || !options.expected.empty();
  NPUREF_ASSIGN_OR_RETURN(const JsonField given,
                          Within(label, JsonField::Parse(text.json)));
  Json json = given.value();
  if (!external)
    NPUREF_RETURN_IF_ERROR(
        Within(label, ApplyAlias(options.as, run.path, json, warnings)));
  if (options.exact_sums && json.is_object()) json["exact_sums"] = true;
  NPUREF_ASSIGN_OR_RETURN(
      Case spec, Case::Read(JsonField::Of(std::move(json), label), run.path));
  NPUREF_ASSIGN_OR_RETURN(const CaseOp* op, external ? nullptr : FindOp(spec));
  NPUREF_ASSIGN_OR_RETURN(const Dressing::Tree tree,
                          Dressing::ParseTree(options.tree));
  const std::optional<Poison> poison = PoisonOf(spec, options.poison);
  if (const JsonField rule = spec.root["rule"])
    rule.Take(Rule::Parse(rule.Text()));
  if (!external && spec.root["attrs"])
    spec.root["attrs"].Fail(
        "it goes with \"as\"; write the attributes as keys of the case");
  NPUREF_RETURN_IF_ERROR(DrawExactSums(spec, warnings));
  const std::string expected = options.expected.empty() || !run.file.is_suite
                                   ? options.expected
                                   : options.expected + "/" + text.name;
  NPUREF_ASSIGN_OR_RETURN(const std::string stamp,
                          StampOf(spec, options, expected));
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  return CheckedCase{std::move(spec), op, tree, poison, expected, stamp};
}

bool IsCollective(const CaseOp* op) {
  return op != nullptr && op->write == WriteCollectiveGolden;
}

bool HasRanks(const CheckedCase& checked) {
  const JsonField& root = checked.spec.root;
  return root["strategy"] || root["dev_matrix"] || IsCollective(checked.op) ||
         (checked.op != nullptr &&
          checked.op->write == WriteRedistributeGolden);
}

Json HeaderOf(const CaseRun& run, const CheckedCase& checked, bool partial) {
  const Case& spec = checked.spec;
  Json header = {{"op", checked.op == nullptr ? spec.op : checked.op->name},
                 {"seed", spec.seed},
                 {"generator", kGenerator},
                 {"case_xxh3", run.file.checksum},
                 {"stamp", checked.stamp},
                 {"case", spec.root.value()}};
  if (checked.op == nullptr) header["external"] = true;
  if (partial) header["partial"] = true;
  // Without whole inputs in the folder, a comparison makes them again.
  if ((partial || IsCollective(checked.op)) &&
      std::ranges::any_of(spec.inputs, [](const CaseTensor& input) {
        return !input.file.empty();
      }))
    header["case_path"] = std::filesystem::absolute(run.path);
  return header;
}

}  // namespace

absl::StatusOr<GoldenReport> CaseRun::Write(const CaseText& text,
                                            const std::string& folder) const {
  GoldenReport report;
  const std::string label =
      file.is_suite ? absl::StrCat(path, ": case ", Quoted(text.name)) : path;
  NPUREF_ASSIGN_OR_RETURN(const CheckedCase checked,
                          CheckCase(*this, text, label, report.warnings));

  // Processes that share a suite take whole cases. Of one case without ranks,
  // the first process takes all.
  std::optional<Share> share = options.share;
  if (share && share->count > 0) {
    if (!file.is_suite && !HasRanks(checked) && share->index > 0) return report;
    if (file.is_suite || !HasRanks(checked)) share.reset();
  }
  if (file.is_suite && !share && !options.force &&
      IsUpToDate(folder, checked.stamp))
    return GoldenReport{.up_to_date = 1};

  GoldenWriter writer;
  NPUREF_RETURN_IF_ERROR(
      writer.Open(folder, share ? absl::StrCat("-", share->index) : ""));
  writer.header().update(HeaderOf(*this, checked, share.has_value()));
  Dressing dressing(checked.spec, writer, checked.tree, checked.poison);
  const GoldenJob job = {checked.spec, writer, share, pool, report.warnings};
  const absl::Status status = checked.op == nullptr
                                  ? WriteExternalGolden(job, checked.expected)
                                  : checked.op->write(job);
  // An error in one of the case's fields has the label already.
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
