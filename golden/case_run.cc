#include "npuref/golden/case_run.h"

#include <algorithm>
#include <filesystem>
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
#include "npuref/catalog/catalog.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"
#include "npuref/golden/checked_case.h"
#include "npuref/golden/external_golden.h"
#include "npuref/golden/golden_extras.h"
#include "npuref/golden/golden_job.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/golden/vendor_tree.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/sources.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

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
  NPUREF_ASSIGN_OR_RETURN(
      const CheckedCase checked,
      CheckedCase::Of(run.path, text, run.options, report.warnings));
  const std::optional<Share> share = ShareOfRanks(run, checked);
  const bool is_left_to_first = !run.file.is_suite && !share &&
                                run.options.share &&
                                run.options.share->index > 0;
  if (is_left_to_first) return report;
  if (run.file.is_suite && !share && !run.options.force) {
    if (const auto files =
            UpToDateFiles(run.folder.PathOf(text.name), checked.stamp)) {
      NPUREF_RETURN_IF_ERROR(
          AddVendorFiles(text, checked.tree, *files, run.folder));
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
  NPUREF_RETURN_IF_ERROR(
      AddVendorFiles(text, checked.tree, writer->files(), run.folder));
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
