#include "npuref/golden/golden_judge.h"

#include <cstddef>

#include "absl/strings/str_replace.h"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/diagnosis/diagnose.h"
#include "npuref/golden/case_computation.h"
#include "npuref/serialization/checksum.h"
#include "npuref/serialization/json.h"
#include "npuref/verdict/blindness.h"
#include "npuref/verdict/computation.h"
#include "npuref/verdict/judge.h"

namespace npuref {
namespace {

// A swap is not looked for among more.
constexpr size_t kMaxRanksSearched = 1024;

std::string RankName(const std::string& folder) {
  return absl::StrReplaceAll(folder, {{"_", " "}});
}

}  // namespace

absl::StatusOr<GoldenJudge> GoldenJudge::Open(const std::string& folder,
                                              const CompareOptions& options,
                                              ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(folder));
  GoldenJudge judge(std::move(manifest), options, pool);
  const JsonField& root = judge.manifest_.root;
  if (root["case"]) {
    std::string path;
    root["case_path"].Read(path);
    NPUREF_ASSIGN_OR_RETURN(judge.spec_, Case::Read(root["case"], path));
  }
  return judge;
}

absl::Status GoldenJudge::FindComputation(const GoldenFile& file, bool trusted,
                                          Output& output) const {
  if (!spec_ || manifest_.root["external"] || output.trusted ||
      (!trusted && !output.inputs.empty()))
    return absl::OkStatus();
  const bool partial = file.name.role == Role::kPartial;
  const bool stacked = IsOneOf(spec_->op, "AllReduce ReduceScatter");
  if (IsOneOf(spec_->op, "AllGather AllToAll Broadcast"))
    return absl::OkStatus();
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : spec_->inputs) {
    const GoldenFile* stored = manifest_.Find(input.name, Role::kInput,
                                              partial ? file.name.folder : "");
    if (stored == nullptr && (partial || !trusted)) return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(
        SharedTensor tensor,
        stored == nullptr
            ? spec_->Input(stacked ? StackedInput(*spec_) : input, pool_)
        : trusted ? manifest_.Load(*stored)
                  : manifest_.Map(*stored));
    inputs.push_back(std::move(tensor));
  }
  NPUREF_ASSIGN_OR_RETURN(
      std::optional<Computation> computation,
      ComputationOf(*spec_, inputs, file.name.name, partial));
  output.reference.reset();
  if (computation) output.reference.emplace(*std::move(computation), pool_);
  output.unit_open = LeavesUnitOpen(*spec_, inputs);
  output.inputs = std::move(inputs);
  output.trusted = trusted;
  return absl::OkStatus();
}

void GoldenJudge::FindRanks(const GoldenFile& file, Output& output) const {
  if (output.ranks) return;
  output.ranks.emplace();
  for (const GoldenFile& other : manifest_.files) {
    if (other.name.name != file.name.name ||
        other.name.role != file.name.role || other.name.folder.empty() ||
        output.rank_goldens.size() == kMaxRanksSearched)
      continue;
    // A copy of the folder may have left other ranks out.
    if (const absl::StatusOr<SharedTensor> golden = manifest_.Map(other);
        golden.ok())
      output.ranks->all.push_back(
          {RankName(other.name.folder), other.offset,
           output.rank_goldens.emplace_back(*golden).ref});
  }
}

absl::StatusOr<Rule> GoldenJudge::RuleOf(const Output& output) const {
  if (!options_.rule.empty()) return Rule::Parse(options_.rule);
  if (spec_ && spec_->root["rule"])
    return Rule::Parse(spec_->root["rule"].Text());
  return Rule{output.unit_open && output.reference &&
                      output.reference->computation().SumsFloats()
                  ? Rule::kBound
                  : Rule::kExact};
}

absl::StatusOr<Comparison> GoldenJudge::Compare(const GoldenFile& file,
                                                Bytes actual) {
  if (file.checksum.empty())
    return Invalid(manifest_.folder, ": it has no golden for ",
                   file.name.File());
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor golden, manifest_.Map(file));
  // A device's tensor with the recorded checksum stands for the golden.
  const bool equal = actual.size() == golden.ref.bytes.size() &&
                     Checksum(actual) == file.checksum;
  if (!equal) NPUREF_RETURN_IF_ERROR(manifest_.Load(file).status());
  Output own;
  Output& output =
      file.name.role == Role::kPartial ? own : outputs_[file.name.name];
  NPUREF_ASSIGN_OR_RETURN(const Rule stated, RuleOf(output));
  NPUREF_RETURN_IF_ERROR(
      FindComputation(file, !equal || stated.kind == Rule::kRatio, output));
  NPUREF_ASSIGN_OR_RETURN(Rule rule, RuleOf(output));
  if (equal && !output.reference && output.inputs.empty() &&
      rule.NeedsComputation())
    rule = {};
  const Expectation expectation = {
      {file.layout, equal ? actual : golden.ref.bytes},
      rule,
      output.reference ? &*output.reference : nullptr,
      file.name.role == Role::kPartial ? Shape() : file.offset};
  if (output.reference)
    NPUREF_RETURN_IF_ERROR(Within(manifest_.folder, expectation.CheckFit()));
  RankContext none;
  if (!equal) FindRanks(file, output);
  RankContext& ranks = equal ? none : *output.ranks;
  ranks.own = RankName(file.name.folder);
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      JudgeAndDiagnose(expectation, actual, ranks, options_.metrics,
                       options_.error_map, pool_));
  result.file = file.name.File();
  if (!std::exchange(output.warned, true) && file.name.role == Role::kOutput) {
    if (std::optional<std::string> warning = BlindnessWarning(expectation))
      result.warnings.push_back(*std::move(warning));
  }
  if (!result.passed && rule.kind == Rule::kExact && output.unit_open &&
      options_.rule.empty())
    result.warnings.emplace_back(
        "no bound is derived for this output, so it was compared exactly: name "
        "a unit or a rule");
  return result;
}

}  // namespace npuref
