#include "npuref/model/pack.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_join.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/model/model.h"
#include "npuref/model/pack_plan.h"
#include "npuref/model/packer.h"
#include "npuref/model/rank_files.h"
#include "npuref/model/recipe_options.h"
#include "npuref/model/strategy_plan.h"
#include "npuref/serialization/file_kind.h"

namespace npuref {
namespace {

bool IsPackKind(std::string_view kind) {
  return std::ranges::count(kPackKinds, kind) > 0;
}

std::string DefaultKind(const Model& model, const PackOptions& options) {
  const std::string_view kind = model.files[0].kind();
  const bool keeps_kind =
      model.recipe != nullptr && UsesRecipe(options) && IsPackKind(kind);
  return std::string(keeps_kind ? kind : "npr");
}

absl::StatusOr<std::unique_ptr<PackPlan>> MakePlan(const Model& model,
                                                   const PackOptions& options,
                                                   Warnings& warnings) {
  NPUREF_ASSIGN_OR_RETURN(std::unique_ptr<PackPlan> plan,
                          UsesRecipe(options)
                              ? PlanByRecipe(model, options, warnings)
                              : PlanByStrategy(model, options, warnings));
  for (const PackedTensor& tensor : plan->tensors) {
    if (options.kind == "npr" || tensor.storage.format == "ND") continue;
    return InTensor(
        tensor.name,
        Invalid("a .", options.kind, " cannot say that it is in ",
                tensor.storage.format, ": write .npr files, or use format ND"));
  }
  return plan;
}

absl::StatusOr<ModelReport> Pack(const std::vector<std::string>& inputs,
                                 const std::string& folder, PackOptions options,
                                 ThreadPool* pool) {
  if (!options.kind.empty() && !IsPackKind(options.kind))
    return Invalid("kind ", Quoted(options.kind), " is not one of ",
                   absl::StrJoin(kPackKinds, ", "));
  if (UsesRecipe(options) && !options.strategy.empty())
    return Invalid("--strategy cannot be given with --tp, --recipe or --set");
  NPUREF_ASSIGN_OR_RETURN(const Model model,
                          Model::Open(inputs, options.source_strategy));
  if (options.kind.empty()) options.kind = DefaultKind(model, options);
  ModelReport report;
  NPUREF_ASSIGN_OR_RETURN(
      const std::unique_ptr<PackPlan> plan,
      Within(inputs[0], MakePlan(model, options, report.warnings)));
  NPUREF_RETURN_IF_ERROR(
      WritePack(model, *plan, options, folder, pool, report));
  return report;
}

}  // namespace

absl::StatusOr<ModelReport> PackModel(const std::vector<std::string>& inputs,
                                      const std::string& folder,
                                      const PackOptions& options,
                                      ThreadPool* pool) {
  return Job::RunFor<ModelReport>(
      [&] { return Pack(inputs, folder, options, pool); });
}

}  // namespace npuref
