#include "npuref/golden/case_run.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/share.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/version.h"
#include "npuref/catalog/catalog.h"
#include "npuref/golden/cases/alias.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/cases/exact_sums.h"
#include "npuref/golden/cases/idle_keys.h"
#include "npuref/golden/external_golden.h"
#include "npuref/golden/golden_extras.h"
#include "npuref/golden/golden_job.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/golden/vendor_tree.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/rule.h"

namespace npuref {
namespace {

std::string PoisonText(const JsonField& field) {
  if (field.IsBool()) return field.Bool() ? "nan" : "";
  return field.IsText() ? field.Text() : absl::StrCat(field.Integer());
}

std::optional<Poison> PoisonOf(const Case& spec, const std::string& fallback) {
  const JsonField field = spec.root["poison"];
  const std::string text = field ? PoisonText(field) : fallback;
  if (text.empty()) return std::nullopt;
  return field.Take(Poison::Parse(text));
}

// A checksum of all that the golden's bytes depend on.
absl::StatusOr<std::string> StampOf(
    const Case& spec, const GoldenOptions& options,
    const std::map<std::string, std::string>& file_checksums,
    const std::string& expected) {
  std::string all =
      absl::StrCat(kVersion, " ", CompactJsonText(spec.root.value()),
                   options.inputs_only, options.poison, " ", options.tree);
  for (const CaseTensor& input : spec.inputs) {
    if (!input.file.empty()) all += file_checksums.at(input.name);
  }
  for (const CaseTensor& output : spec.outputs) {
    if (expected.empty()) break;
    NPUREF_ASSIGN_OR_RETURN(const SharedBytes file,
                            MapFile(ExpectedFile(expected, output.name)));
    all += Checksum(file.bytes);
  }
  return Checksum(AsBytes(all));
}

// The files of the golden in the folder, if that is up to date.
std::optional<std::vector<GoldenFile>> UpToDateFiles(const std::string& folder,
                                                     const std::string& stamp) {
  const ReadingOldOutput no_sources;
  absl::StatusOr<Manifest> old = Manifest::Read(folder);
  if (!old.ok() || old->root["stamp"].value() != stamp || old->root["partial"])
    return std::nullopt;
  const auto is_intact = [&](const GoldenFile& file) {
    return file.checksum.empty() || old->Load(file).ok();
  };
  const auto is_there = [&](const JsonField& extra) {
    return IsFile(folder + "/" + extra.Text());
  };
  if (!std::ranges::all_of(old->files, is_intact) ||
      !std::ranges::all_of(old->root["extra_files"].ItemsIfAny(), is_there))
    return std::nullopt;
  return std::move(old->files);
}

// A case, with all that the options make of it. No byte is written before it
// exists.
struct CheckedCase {
  bool HasRanks() const {
    if (bound) return !bound->graph && bound->problem->ranks() > 0;
    return spec.root["strategy"] || spec.root["dev_matrix"];
  }

  Case spec;
  // Absent if the user computes the outputs.
  std::optional<BoundCase> bound;
  GoldenTree tree = GoldenTree::kOwn;
  std::optional<Poison> poison;
  // The folder of the user's outputs.
  std::string expected;
  // Of the inputs that come from files, by their names.
  std::map<std::string, std::string> file_checksums;
  std::string stamp;
};

absl::StatusOr<CheckedCase> CheckCase(const CaseRun& run, const CaseText& text,
                                      Warnings& warnings) {
  const GoldenOptions& options = run.options;
  const bool external = options.inputs_only || !options.expected.empty();
  NPUREF_ASSIGN_OR_RETURN(const JsonField given, JsonField::Parse(text.json));
  Json json = given.value();
  if (!external)
    NPUREF_RETURN_IF_ERROR(ApplyAlias(options.as, run.path, json, warnings));
  if (options.exact_sums && json.is_object()) json["exact_sums"] = true;
  NPUREF_ASSIGN_OR_RETURN(
      Case read, Case::Read(JsonField::Of(std::move(json), ""), run.path));
  CheckedCase checked = {.spec = std::move(read)};
  Case& spec = checked.spec;
  if (external) {
    NPUREF_RETURN_IF_ERROR(DrawExactSums(spec, warnings));
  } else {
    NPUREF_RETURN_IF_ERROR(CheckKeys(spec));
    if (const JsonField attrs = spec.root["attrs"])
      return attrs.Check(Invalid(
          "it goes with \"as\"; write the attributes as keys of the case"));
    NPUREF_RETURN_IF_ERROR(PrepareInputs(spec, warnings));
    NPUREF_ASSIGN_OR_RETURN(checked.bound, BoundCase::Of(spec));
  }
  WarnOfIdleKeys(spec, checked.bound ? &*checked.bound : nullptr, warnings);
  NPUREF_ASSIGN_OR_RETURN(checked.tree, ParseGoldenTree(options.tree));
  checked.poison = PoisonOf(spec, options.poison);
  if (const JsonField rule = spec.root["rule"])
    rule.Take(Rule::Parse(rule.Text()));
  checked.expected = options.expected;
  if (run.file.is_suite && !options.expected.empty())
    checked.expected += "/" + text.name;
  for (const CaseTensor& input : spec.inputs) {
    if (input.file.empty()) continue;
    NPUREF_ASSIGN_OR_RETURN(checked.file_checksums[input.name],
                            spec.FileChecksumOf(input));
  }
  NPUREF_ASSIGN_OR_RETURN(
      checked.stamp,
      StampOf(spec, options, checked.file_checksums, checked.expected));
  NPUREF_RETURN_IF_ERROR(spec.root.status());
  return checked;
}

std::string_view OperatorName(const CheckedCase& checked) {
  if (!checked.bound) return checked.spec.op;
  if (checked.bound->op == nullptr) return kGraphCase;
  return SpellingOf(*checked.bound->op, checked.spec.op);
}

Json HeaderOf(const CaseRun& run, const CheckedCase& checked, bool partial) {
  const Case& spec = checked.spec;
  Json header = {
      {"op", OperatorName(checked)}, {"seed", spec.seed},
      {"generator", kGenerator},     {"case_xxh3", run.file.checksum},
      {"stamp", checked.stamp},      {"case", spec.root.value()}};
  if (!checked.bound) header["external"] = true;
  if (partial) header["partial"] = true;
  // Without whole inputs in the folder, a comparison makes them again.
  const auto needs_its_file = [&](const CaseTensor& input) {
    return (partial || input.rank_storage) && !input.file.empty();
  };
  if (std::ranges::any_of(spec.inputs, needs_its_file)) {
    header["case_path"] = std::filesystem::absolute(run.path);
    header["input_files"] = checked.file_checksums;
  }
  return header;
}

// The case's share of its ranks. Processes that share a suite take whole cases,
// and of one case without ranks, the first takes all.
std::optional<Share> ShareOfRanks(const CaseRun& run,
                                  const CheckedCase& checked) {
  const std::optional<Share>& share = run.options.share;
  const bool is_part_of_all = share && share->count > 0;
  if (is_part_of_all && (run.file.is_suite || !checked.HasRanks()))
    return std::nullopt;
  return share;
}

// An error names the field at fault, but not the case.
absl::StatusOr<GoldenReport> WriteCase(const CaseRun& run,
                                       const CaseText& text) {
  GoldenReport report;
  NPUREF_ASSIGN_OR_RETURN(const CheckedCase checked,
                          CheckCase(run, text, report.warnings));
  const std::optional<Share> share = ShareOfRanks(run, checked);
  const bool is_left_to_first = !run.file.is_suite && !share &&
                                run.options.share &&
                                run.options.share->index > 0;
  if (is_left_to_first) return report;
  if (run.file.is_suite && !share && !run.options.force) {
    if (const auto files =
            UpToDateFiles(run.folder.PathOf(text.name), checked.stamp)) {
      NPUREF_RETURN_IF_ERROR(AddVendorFiles(text, *files, run.folder));
      return GoldenReport{.up_to_date = 1};
    }
  }

  const auto writer = std::make_shared<GoldenWriter>(run.folder, text.name);
  writer->header().update(HeaderOf(run, checked, share.has_value()));
  GoldenExtras extras(checked.spec, *writer, checked.tree, checked.poison);
  const GoldenJob job = {.spec = checked.spec,
                         .writer = *writer,
                         .share = share,
                         .pool = run.pool,
                         .warnings = report.warnings};
  NPUREF_RETURN_IF_ERROR(checked.bound
                             ? job.Write(*checked.bound)
                             : WriteExternalGolden(job, checked.expected));
  NPUREF_RETURN_IF_ERROR(extras.Finish());
  NPUREF_RETURN_IF_ERROR(AddVendorFiles(text, writer->files(), run.folder));
  for (const GoldenFile& file : writer->files()) {
    if (!file.checksum.empty()) report.files.push_back(file.name.File());
  }
  if (share) {
    run.folder.WhenLocked([writer] { return writer->Finish(/*extend=*/true); });
  } else {
    NPUREF_RETURN_IF_ERROR(writer->Finish());
  }
  return report;
}

}  // namespace

absl::StatusOr<GoldenReport> CaseRun::Write(const CaseText& text) const {
  const std::string label =
      file.is_suite ? absl::StrCat(path, ": case ", Quoted(text.name)) : path;
  return Within(label, WriteCase(*this, text));
}

}  // namespace npuref
