#include "npuref/golden/golden_judge.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "npuref/base/shape.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/catalog/catalog.h"
#include "npuref/diagnosis/diagnose.h"
#include "npuref/golden/cases/alias.h"
#include "npuref/golden/derived_judge.h"
#include "npuref/golden/golden_job.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/json/json.h"
#include "npuref/verdict/judge.h"
#include "npuref/verdict/residual/residual.h"

namespace npuref {
namespace {

// A swap is not looked for among more.
constexpr size_t kMaxRanksSearched = 1024;
// So many failing ranks of one output get the whole search for a cause.
constexpr int64_t kMaxRanksSolvedFor = 64;

std::string RankName(const std::string& folder) {
  return absl::StrReplaceAll(folder, {{"_", " "}});
}

// Whether it is a collective that sums nothing, so that its inputs tell
// nothing.
bool OnlyMovesData(const Case& spec) {
  const Operator* op = FindOperator(spec.op);
  return op != nullptr && op->spread == Operator::Spread::kStackedRanks &&
         !op->HasOption("reduce") && !op->HasOption("unit");
}

// Whether a failure reads the same on any rank that holds the same bytes, but
// for the rank's name in its pattern. A partial sum's does not, since each rank
// sums other k.
bool HoldsForOtherRanks(const Comparison& failure, const GoldenFile& file) {
  const bool is_output_of_rank =
      !file.name.folder.empty() && file.name.role == Role::kOutput;
  const bool cause_names_rank =
      failure.cause && failure.cause->name == "ranks-swapped";
  return is_output_of_rank && !cause_names_rank;
}

// Makes one rank's comparison read as another's. An empty `to` stands for the
// whole tensor.
Comparison Renamed(Comparison result, const std::string& from,
                   const std::string& to) {
  const std::string owner = to.empty() ? "" : " of " + to;
  absl::StrReplaceAll({{" of " + from, owner}}, &result.pattern);
  return result;
}

ResultPart ResultOf(const GoldenFile& file) {
  ResultPart result = {.part = {.type = file.layout.type(),
                                .shape = file.layout.shape(),
                                .offset = file.offset},
                       .rank = RankOfFolder(file.name.folder)};
  if (file.name.role == Role::kPartial)
    result.partial_of_rank = RankOfFolder(file.name.folder).value_or(-1);
  return result;
}

}  // namespace

absl::StatusOr<GoldenJudge> GoldenJudge::Open(const std::string& folder,
                                              const CompareOptions& options,
                                              ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(Manifest manifest, Manifest::Read(folder));
  GoldenJudge judge(std::move(manifest), options, pool);
  if (judge.manifest_.root["case"]) NPUREF_RETURN_IF_ERROR(judge.ReadCase());
  return judge;
}

absl::Status GoldenJudge::ReadCase() {
  const JsonField& root = manifest_.root;
  std::string path;
  root["case_path"].Read(path);
  NPUREF_ASSIGN_OR_RETURN(spec_, Case::Read(root["case"], path));
  external_ = static_cast<bool>(root["external"]);
  // Inputs that the folder lacks are made again.
  if (Warnings ignored; !external_) return PrepareInputs(*spec_, ignored);
  // Derive checks this reading against the user's golden, so a guess is safe.
  Json json = root["case"].value();
  const bool is_ours =
      IsOneOf(spec_->op, kGraphCase) || FindOperator(spec_->op) != nullptr;
  if (!json.contains("as") && !is_ours) json["as"] = "MatMul";
  if (Warnings ignored; !ApplyAlias({}, path, json, ignored).ok())
    return absl::OkStatus();
  absl::StatusOr<Case> meant =
      Case::Read(JsonField::Of(std::move(json), manifest_.folder), path);
  if (meant.ok()) spec_ = *std::move(meant);
  return absl::OkStatus();
}

absl::StatusOr<SharedTensor> GoldenJudge::MakeInputAgain(
    const CaseTensor& input) {
  const JsonField recorded = manifest_.root["input_files"];
  if (!input.file.empty() && !recorded) has_unchecked_input_ = true;
  if (!input.file.empty() && recorded) {
    NPUREF_ASSIGN_OR_RETURN(const std::string checksum,
                            spec_->FileChecksumOf(input));
    if (recorded[input.name].Text() != checksum) {
      return Invalid(
          manifest_.folder, ": ", input.file,
          " has changed since this golden was written: write it again");
    }
  }
  return spec_->Input(input, pool_);
}

absl::Status GoldenJudge::LoadInputs(Inputs wanted) {
  if (loaded_ >= wanted) return absl::OkStatus();
  const auto load = [&](const CaseTensor& input, const GoldenFile* stored) {
    if (stored == nullptr) return MakeInputAgain(input);
    return wanted == Inputs::kVerified ? manifest_.Load(*stored)
                                       : manifest_.Map(*stored);
  };
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : spec_->inputs) {
    const GoldenFile* stored = manifest_.Find(input.name, Role::kInput);
    if (stored == nullptr && wanted == Inputs::kMapped) {
      loaded_ = wanted;
      return absl::OkStatus();
    }
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor, load(input, stored));
    inputs.push_back(std::move(tensor));
  }
  std::vector<Layout> layouts;
  for (const SharedTensor& input : inputs) layouts.push_back(input.ref.layout);
  NPUREF_ASSIGN_OR_RETURN(bound_, BoundCase::Of(*spec_, layouts));
  inputs_ = std::move(inputs);
  deriver_ = bound_->DeriverFor(inputs_, pool_);
  leaves_unit_open_ = bound_->LeavesUnitOpen();
  loaded_ = wanted;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Derivation>> GoldenJudge::Derive(
    const GoldenFile& file, const TensorRef& golden, Inputs wanted) {
  if (!spec_ || OnlyMovesData(*spec_)) return std::nullopt;
  const auto derive = [&]() -> absl::StatusOr<std::optional<Derivation>> {
    if (!bound_) return std::nullopt;
    return deriver_(file.name.name, ResultOf(file));
  };
  if (!external_) {
    NPUREF_RETURN_IF_ERROR(LoadInputs(wanted));
    return Within(manifest_.folder, derive());
  }
  // The user's operator is ours only if the user's golden passes as ours.
  if (HasExactSums() || !LoadInputs(wanted).ok()) return std::nullopt;
  const absl::StatusOr<std::optional<Derivation>> guess = derive();
  if (!guess.ok() || !*guess || !(*guess)->MayRound()) return std::nullopt;
  NPUREF_ASSIGN_OR_RETURN(
      const ResidualFindings findings,
      JudgeResidual(*(*guess)->products, golden, /*truth=*/nullptr, pool_));
  const bool is_ours = findings.pattern.empty() &&
                       findings.sensitivity.sees_gross_faults &&
                       std::ranges::count(findings.outside, 1) == 0;
  return is_ours ? *guess : std::nullopt;
}

void GoldenJudge::FindRanks(const GoldenFile& file, Output& output) const {
  if (output.ranks) return;
  output.ranks.emplace();
  for (const GoldenFile* other : manifest_.PartsOf(file.name)) {
    if (output.rank_goldens.size() == kMaxRanksSearched) break;
    // A copy of the folder may have left other ranks out.
    const absl::StatusOr<SharedTensor> golden = manifest_.Map(*other);
    if (!golden.ok()) continue;
    output.rank_goldens.push_back(*golden);
    output.ranks->all.push_back({.name = RankName(other->name.folder),
                                 .offset = other->offset,
                                 .golden = golden->ref});
  }
}

absl::StatusOr<std::optional<Rule>> GoldenJudge::StatedRule(
    const GoldenFile& file) const {
  if (!options_.rule.empty()) return Rule::Parse(options_.rule);
  for (size_t port = 0; spec_ && port < spec_->outputs.size(); ++port) {
    const CaseTensor& output = spec_->outputs[port];
    if (output.name == file.name.name && output.field["rule"])
      return Rule::Parse(output.field["rule"].Text());
  }
  if (spec_ && spec_->root["rule"])
    return Rule::Parse(spec_->root["rule"].Text());
  return std::nullopt;
}

bool GoldenJudge::HasExactSums() const { return spec_ && spec_->exact_sums; }

std::optional<std::string> GoldenJudge::WarnOfExactFallback(
    const GoldenFile& file) const {
  if (!spec_ || HasExactSums()) return std::nullopt;
  if (external_ && IsFloat(file.layout.type()) && !spec_->root["unit"]) {
    return "the expected output is not a sum of products that npuref knows, so "
           "it was compared exactly: name a rule, or say with the case's "
           "\"as\" what the operator computes";
  }
  if (!leaves_unit_open_ || (bound_->op != nullptr && bound_->op->IsVendors()))
    return std::nullopt;
  return "no bound is derived for this output, so it was compared exactly: "
         "name a unit or a rule";
}

absl::StatusOr<Comparison> GoldenJudge::JudgeFile(const GoldenFile& file,
                                                  Bytes actual, bool equal,
                                                  Output& output) {
  // A device's tensor with the recorded checksum stands for the golden.
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor stored,
                          equal ? manifest_.Map(file) : manifest_.Load(file));
  const TensorRef golden = {.layout = file.layout,
                            .bytes = equal ? actual : stored.ref.bytes};
  NPUREF_ASSIGN_OR_RETURN(const std::optional<Rule> stated, StatedRule(file));
  const bool passes_anyway =
      equal && !options_.identify && !(stated && stated->MeasuresTrueError());
  NPUREF_ASSIGN_OR_RETURN(
      const std::optional<Derivation> derivation,
      Derive(file, golden,
             passes_anyway ? Inputs::kMapped : Inputs::kVerified));
  const Derivation* known = derivation ? &*derivation : nullptr;
  Expectation expectation = {
      .golden = golden,
      .rule = stated.value_or(HasExactSums() ? Rule() : DefaultRuleOf(known)),
      // A partial sum is only a help in finding a fault.
      .rule_is_default = !stated && file.name.role == Role::kOutput,
      .either_zero = HasExactSums(),
      .derivation = known,
      .identify = options_.identify};
  // Inputs that the folder lacks are not made again for equal bytes.
  if (passes_anyway && !bound_ && expectation.rule.NeedsComputation())
    expectation.rule = {};

  RankContext none;
  if (!equal) FindRanks(file, output);
  RankContext& ranks = equal ? none : *output.ranks;
  ranks.own = RankName(file.name.folder);
  CaseContext context = {.solves_for_cause =
                             output.failures < kMaxRanksSolvedFor};
  if (bound_ && !external_) context.spec = &spec_->root.value();
  for (size_t i = 0; i < inputs_.size(); ++i)
    context.inputs.push_back(
        {.name = spec_->inputs[i].name, .tensor = inputs_[i].ref});
  NPUREF_ASSIGN_OR_RETURN(Comparison result,
                          JudgeDerived(expectation, actual, ranks,
                                       {.metrics = options_.metrics,
                                        .error_map = options_.error_map},
                                       pool_, context));
  if (!result.passed) ++output.failures;
  if (!result.passed && !result.cause && !context.solves_for_cause) {
    absl::StrAppend(&result.pattern,
                    "; the whole search for a cause is made only on the first ",
                    kMaxRanksSolvedFor, " ranks that fail");
  }
  if (has_unchecked_input_ && !passes_anyway) {
    result.warnings.emplace_back(
        "the verdict rests on input files of which this golden has no "
        "checksum: write it again");
  }
  if (!result.passed && !stated && known == nullptr) {
    if (std::optional<std::string> warning = WarnOfExactFallback(file))
      result.warnings.push_back(*std::move(warning));
  }
  return result;
}

absl::StatusOr<Comparison> GoldenJudge::Compare(const GoldenFile& file,
                                                Bytes actual) {
  if (file.checksum.empty())
    return Invalid(manifest_.folder, ": it has no golden for ",
                   file.name.File());
  Output& output = outputs_[{file.name.name, file.name.role}];
  const std::string checksum = Checksum(actual);
  const std::string key = absl::StrCat(
      ToString(file.offset), file.layout.ToString(), file.checksum, checksum);
  const std::string rank = RankName(file.name.folder);
  Comparison result;
  if (const auto known = output.results.find(key);
      known != output.results.end()) {
    result = Renamed(known->second.comparison, known->second.rank, rank);
  } else {
    const bool equal = std::ssize(actual) == file.layout.byte_size() &&
                       checksum == file.checksum;
    NPUREF_ASSIGN_OR_RETURN(result, JudgeFile(file, actual, equal, output));
    if (result.passed || HoldsForOtherRanks(result, file))
      output.results.emplace(key,
                             RankResult{.rank = rank, .comparison = result});
  }
  result.file = file.name.File();
  std::erase_if(result.warnings, [&](const std::string& warning) {
    const bool is_new = output.warnings.insert(warning).second;
    return !is_new && result.passed && !result.blind;
  });
  return result;
}

}  // namespace npuref
