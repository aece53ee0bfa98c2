#include "npuref/testing/kernel_unit.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/golden/calibration/calibrate.h"
#include "npuref/golden/calibration/probe.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/testing/scratch_folder.h"

namespace npuref {
namespace {

// Runs the kernel on a probe's A and B in place of its own, and writes all
// three as a capture. A bias is zero.
absl::Status CaptureProbe(const KernelFunction& kernel, KernelCall& call,
                          const Json& spec,
                          const std::vector<SharedTensor>& probe,
                          const std::string& path) {
  if (call.outputs[0].layout().type() != DataType::kFloat32)
    return Invalid("the output hides the unit");
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    NPUREF_ASSIGN_OR_RETURN(Tensor input,
                            Tensor::Allocate(call.inputs[i].layout));
    std::ranges::fill(input.bytes(), std::byte{0});
    if (i < probe.size()) {
      const bool is_transposed =
          spec.value(i == 0 ? "transpose_a" : "transpose_b", Json()) == true;
      const TensorRef& values = probe[i].ref;
      NPUREF_RETURN_IF_ERROR(input.Paste(
          {.layout = is_transposed ? values.layout.Transposed() : values.layout,
           .bytes = values.bytes},
          {0, 0}));
    }
    inputs.push_back(std::move(input));
  }
  call.inputs = Refs(inputs);
  NPUREF_RETURN_IF_ERROR(CallKernel(kernel, call));
  NPUREF_ASSIGN_OR_RETURN(const Tensor result,
                          ToPlain(call.outputs[0].ref(), DataType::kFloat32));
  const TensorView views[] = {probe[0].ref.stored(), probe[1].ref.stored(),
                              result.ref().stored()};
  std::vector<ArrayInfo> arrays;
  for (const char* name : {"a", "b", "d"}) {
    const TensorView& view = views[arrays.size()];
    arrays.push_back({.name = name, .type = view.type, .shape = view.shape});
  }
  return WriteArrays(path, arrays,
                     [&](size_t i) { return Array{.view = views[i]}; });
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindKernelsUnits(
    const SizedCase& sized, const KernelTrial& trial, int64_t& runs) {
  std::vector<std::string> none;
  ScratchFolder scratch;
  NPUREF_RETURN_IF_ERROR(scratch.Make());
  const JsonField own =
      JsonField::Of(sized.At(sized.OwnSizes(), Values::kOrdinary, 0), "");
  const std::string folder = scratch.PathOf("probes");
  if (!WriteProbes(folder, {.type = own["inputs"].Items()[0]["dtype"].Type()})
           .ok())
    return none;
  NPUREF_ASSIGN_OR_RETURN(const Manifest probes, Manifest::Read(folder));
  std::vector<std::string> captures;
  for (const GoldenFile& a : probes.files) {
    const GoldenFile* b = probes.Find("b", Role::kInput, a.name.folder);
    if (a.name.name != "a" || b == nullptr ||
        std::ssize(captures) == kUnitProbeRuns)
      continue;
    const Sizes sizes = {a.layout.shape()[0], a.layout.shape()[1],
                         b->layout.shape()[1]};
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (sized.axes()[axis].AtLeast(sizes[axis]) != sizes[axis]) return none;
    }
    std::vector<SharedTensor> operands;
    for (const GoldenFile* file : {&a, b}) {
      NPUREF_ASSIGN_OR_RETURN(SharedTensor operand, probes.Map(*file));
      operands.push_back(std::move(operand));
    }
    const Json spec = sized.At(sizes, Values::kOrdinary, 0);
    const std::string& path =
        captures.emplace_back(scratch.PathOf(a.name.folder + ".safetensors"));
    // The trial only lays out the call. Its golden is not the probe's, so an
    // error keeps it from judging.
    absl::Status captured = Invalid("the case has no such sizes");
    const KernelFunction on_probe = [&](KernelCall& call) {
      captured = CaptureProbe(trial.kernel, call, spec, operands, path);
      return absl::IsCancelled(captured) ? captured : absl::AbortedError("");
    };
    NPUREF_RETURN_IF_ERROR(KernelTrial{.kernel = on_probe, .pool = trial.pool}
                               .Run(spec, sized.Named(sizes))
                               .status());
    if (!captured.ok()) return none;
    ++runs;
  }
  const absl::StatusOr<Calibration> calibration =
      Calibrate(captures, trial.pool);
  return calibration.ok() ? calibration->units : none;
}

}  // namespace npuref
