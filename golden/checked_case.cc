#include "npuref/golden/checked_case.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/version.h"
#include "npuref/golden/cases/alias.h"
#include "npuref/golden/cases/exact_sums.h"
#include "npuref/golden/cases/idle_keys.h"
#include "npuref/golden/external_golden.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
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

// It rises when a correction changes some golden's bytes, so that no older one
// counts as up to date.
constexpr int kArithmeticRevision = 1;

absl::StatusOr<std::string> StampOf(
    const Case& spec, const GoldenOptions& options,
    const std::map<std::string, std::string>& file_checksums,
    const std::string& expected) {
  std::string all =
      absl::StrCat(kVersion, " ", kArithmeticRevision, " ",
                   CompactJsonText(spec.root.value()), options.inputs_only,
                   options.poison, " ", options.tree);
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

}  // namespace

absl::StatusOr<CheckedCase> CheckedCase::Of(const std::string& path,
                                            const CaseText& text,
                                            const GoldenOptions& options,
                                            Warnings& warnings) {
  const bool external = options.inputs_only || !options.expected.empty();
  NPUREF_ASSIGN_OR_RETURN(const JsonField given, JsonField::Parse(text.json));
  Json json = given.value();
  if (!external)
    NPUREF_RETURN_IF_ERROR(ApplyAlias(options.as, path, json, warnings));
  if (options.exact_sums && json.is_object()) json["exact_sums"] = true;
  NPUREF_ASSIGN_OR_RETURN(Case read,
                          Case::Read(JsonField::Of(std::move(json), ""), path));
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
  if (!text.name.empty() && !options.expected.empty())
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

bool CheckedCase::HasRanks() const {
  if (bound) return !bound->graph && bound->problem->ranks() > 0;
  return spec.root["strategy"] || spec.root["dev_matrix"];
}

}  // namespace npuref
