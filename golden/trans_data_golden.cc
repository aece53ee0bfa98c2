// "op": "TransData": one tensor in two formats.

#include "npuref/base/status.h"
#include "npuref/golden/case.h"
#include "npuref/layout/format.h"

namespace npuref {
namespace {

// The origin format that either side states, or is itself.
std::string CommonOrigin(const Storage& from, const Storage& to) {
  for (const Storage* side : {&from, &to}) {
    if (!side->origin.empty()) return side->origin;
    const absl::StatusOr<Format> format = Format::Parse(side->format);
    if (format.ok() && format->plain() && !format->nd()) return side->format;
  }
  return "";
}

}  // namespace

absl::Status WriteTransDataGolden(const GoldenJob& job) {
  const Case& spec = job.spec;
  const CastOptions cast = ReadCastOptions(spec.root);
  NPUREF_RETURN_IF_ERROR(spec.Expect({"round", "saturate"}, 1, 1));
  NPUREF_RETURN_IF_ERROR(job.Ranks(0).status());
  CaseTensor input = spec.inputs[0];
  CaseTensor output = spec.outputs[0];
  const std::string origin = CommonOrigin(input.storage, output.storage);
  for (Storage* side : {&input.storage, &output.storage}) {
    if (side->origin.empty()) side->origin = origin;
  }
  NPUREF_ASSIGN_OR_RETURN(const SharedTensor x, spec.Input(input, job.pool));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout layout,
      output.OutputLayout(output.type.value_or(x.ref.layout.type()),
                          x.ref.layout.shape()));
  if (layout.storage().origin != x.ref.layout.storage().origin) {
    return output.field["origin_format"].Check(
        Invalid("it must be the input's, ", x.ref.layout.storage().origin));
  }
  NPUREF_ASSIGN_OR_RETURN(
      const Tensor y,
      Within(spec.path, Tensor::Copy(x.ref, layout, cast, job.pool)));
  NPUREF_RETURN_IF_ERROR(job.writer.Add({input.name}, x.ref));
  return job.writer.Add({output.name, Role::kOutput}, y.ref());
}

}  // namespace npuref
