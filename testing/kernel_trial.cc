#include "npuref/testing/kernel_trial.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/golden_judge.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/poison.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/testing/scratch_folder.h"

namespace npuref {
namespace {

// The files that a kernel takes and gives.
struct TrialFiles {
  std::vector<SharedTensor> inputs;
  std::vector<const GoldenFile*> outputs;
};

absl::StatusOr<TrialFiles> PrepareCall(const Manifest& manifest,
                                       bool clears_outputs, KernelCall& call) {
  TrialFiles files;
  call.manifest = JsonText(manifest.root.value());
  for (const GoldenFile& file : manifest.files) {
    if (!file.name.folder.empty()) continue;
    if (file.name.role == Role::kInput) {
      NPUREF_ASSIGN_OR_RETURN(SharedTensor input, manifest.Map(file));
      call.inputs.push_back(input.ref);
      call.input_names.push_back(file.name.name);
      files.inputs.push_back(std::move(input));
    } else if (file.name.role == Role::kOutput) {
      NPUREF_ASSIGN_OR_RETURN(Tensor output, Poison::Prefill(file.layout));
      if (clears_outputs) std::ranges::fill(output.bytes(), std::byte{0});
      call.outputs.push_back(std::move(output));
      call.output_names.push_back(file.name.name);
      files.outputs.push_back(&file);
    }
  }
  if (files.outputs.empty())
    return Invalid("the case has no whole output for a kernel to give");
  return files;
}

}  // namespace

absl::Status CallKernel(const KernelFunction& kernel, KernelCall& call) {
  const size_t outputs = call.outputs.size();
  try {
    NPUREF_RETURN_IF_ERROR(kernel(call));
  } catch (const std::exception& error) {
    return absl::UnknownError(
        absl::StrCat("it threw an exception: ", error.what()));
  }
  return call.outputs.size() == outputs
             ? absl::OkStatus()
             : Invalid("it gave ", call.outputs.size(), " outputs, not ",
                       outputs);
}

absl::StatusOr<TrialResult> KernelTrial::Run(
    const Json& spec, const std::map<std::string, int64_t>& sizes) const {
  LeaveIfStopped();
  ScratchFolder scratch;
  NPUREF_RETURN_IF_ERROR(scratch.Make());
  NPUREF_RETURN_IF_ERROR(
      WriteFile(scratch.PathOf("case.json"), AsBytes(CompactJsonText(spec))));
  const absl::Status written = WriteGolden(scratch.PathOf("case.json"),
                                           scratch.PathOf("golden"), {}, pool)
                                   .status();
  if (absl::IsInvalidArgument(written))
    return TrialResult{.kind = TrialResult::kSkipped,
                       .message = std::string(written.message())};
  NPUREF_RETURN_IF_ERROR(written);
  NPUREF_ASSIGN_OR_RETURN(
      GoldenJudge judge,
      GoldenJudge::Open(scratch.PathOf("golden"), {.error_map = true}, pool));
  KernelCall call = {.sizes = sizes};
  NPUREF_ASSIGN_OR_RETURN(const TrialFiles files,
                          PrepareCall(judge.manifest(), clears_outputs, call));

  absl::Status ran = CallKernel(kernel, call);
  if (absl::IsCancelled(ran)) return ran;
  if (!ran.ok())
    return TrialResult{.kind = absl::IsDeadlineExceeded(ran)
                                   ? TrialResult::kHung
                                   : TrialResult::kFailed,
                       .message = std::string(ran.message())};

  TrialResult result;
  for (size_t i = 0; i < files.outputs.size(); ++i) {
    const Tensor& output = call.outputs[i];
    const Layout& layout = files.outputs[i]->layout;
    if (output.layout().ToString() != layout.ToString())
      return TrialResult{
          .kind = TrialResult::kFailed,
          .message = absl::StrCat("it gave ", output.layout().ToString(),
                                  ", not ", layout.ToString())};
    NPUREF_ASSIGN_OR_RETURN(Comparison comparison,
                            judge.Compare(*files.outputs[i], output.bytes()));
    if (!comparison.passed)
      return TrialResult{.kind = TrialResult::kWrong,
                         .comparison = std::move(comparison)};
    if (comparison.blind)
      result = {.kind = TrialResult::kSkipped,
                .message = comparison.warnings.back()};
    NPUREF_ASSIGN_OR_RETURN(const Tensor plain,
                            ToPlain(output.ref(), layout.type(), pool));
    result.checksum += Checksum(plain.bytes());
  }
  return result;
}

}  // namespace npuref
