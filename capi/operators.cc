#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/capi/boundary.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"

namespace npuref::capi {
namespace {

// The named tensors that an operator has not yet taken.
class Inputs {
 public:
  explicit Inputs(std::map<std::string, TensorRef> named)
      : left_(std::move(named)) {}

  std::optional<TensorRef> Take(std::string_view name) {
    auto node = left_.extract(std::string(name));
    if (node.empty()) return std::nullopt;
    return std::move(node.mapped());
  }

  absl::StatusOr<TensorRef> Need(std::string_view name) {
    if (std::optional<TensorRef> tensor = Take(name)) return *std::move(tensor);
    return Invalid("input ", Quoted(name), " is missing");
  }

  absl::Status CheckAllTaken() const {
    if (left_.empty()) return absl::OkStatus();
    return Invalid("unknown input ", Quoted(left_.begin()->first));
  }

 private:
  std::map<std::string, TensorRef> left_;
};

absl::StatusOr<MatMulOptions> ParseMatMulOptions(const char* text) {
  std::vector<std::string_view> keys = MatMulKeys();
  keys.insert(keys.end(), {"out_dtype", "out_format"});
  NPUREF_ASSIGN_OR_RETURN(const JsonField json, ParseOptions(text, keys));
  MatMulOptions options = ReadMatMulOptions(json);
  if (const JsonField type = json["out_dtype"]) options.out_type = type.Type();
  json["out_format"].Read(options.out_storage.format);
  NPUREF_RETURN_IF_ERROR(json.status());
  return options;
}

absl::StatusOr<Tensor> Multiply(Inputs& inputs, const char* text,
                                ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(MatMulOptions options, ParseMatMulOptions(text));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef a, inputs.Need("a"));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef b, inputs.Need("b"));
  options.bias = inputs.Take("bias");
  for (const ScaleField& field : kScaleFields)
    options.scales.*field.tensor = inputs.Take(field.name);
  NPUREF_RETURN_IF_ERROR(inputs.CheckAllTaken());
  return MatMul(a, b, options, pool);
}

absl::StatusOr<Tensor> Convolve(Inputs& inputs, const char* text,
                                ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField json,
      ParseOptions(
          text, {"strides", "dilations", "pads", "groups", "unit", "precision",
                 "out_dtype", "round", "saturate", "out_format"}));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef x, inputs.Need("x"));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef filter, inputs.Need("filter"));
  Conv2DOptions options = {.bias = inputs.Take("bias"),
                           .out_cast = ReadCastOptions(json)};
  if (const JsonField strides = json["strides"])
    options.strides = strides.List();
  if (const JsonField dilations = json["dilations"])
    options.dilations = dilations.List();
  if (const JsonField pads = json["pads"]) options.pads = pads.List();
  json["groups"].Read(options.groups);
  json["unit"].Read(options.unit);
  json["precision"].Read(options.precision);
  if (const JsonField type = json["out_dtype"]) options.out_type = type.Type();
  if (const JsonField format = json["out_format"]) {
    const std::string origin = x.layout.storage().origin;
    options.out_storage = {format.Text(), origin == "ND" ? "NCHW" : origin};
  }
  NPUREF_RETURN_IF_ERROR(json.status());
  NPUREF_RETURN_IF_ERROR(inputs.CheckAllTaken());
  return Conv2D(x, filter, options, pool);
}

using Operator = absl::StatusOr<Tensor> (*)(Inputs&, const char*, ThreadPool*);

npuref_status Call(Operator run, const npuref_named_tensor* tensors,
                   size_t count, const char* options, int threads,
                   npuref_tensor** result) {
  return Guarded(
      {{"inputs", tensors}, {"result", result}}, [&]() -> absl::Status {
        NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
        NPUREF_ASSIGN_OR_RETURN(auto named, ByName(tensors, count));
        Inputs inputs(std::move(named));
        ThreadPool pool(threads);
        NPUREF_ASSIGN_OR_RETURN(Tensor tensor, run(inputs, options, &pool));
        *result = NewTensor(SharedTensor::Of(std::move(tensor)));
        return absl::OkStatus();
      });
}

}  // namespace
}  // namespace npuref::capi

namespace capi = npuref::capi;

npuref_status npuref_matmul(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return capi::Call(capi::Multiply, inputs, count, options, threads, result);
}

npuref_status npuref_conv2d(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return capi::Call(capi::Convolve, inputs, count, options, threads, result);
}
