#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/capi/boundary.h"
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

template <typename T, typename Out>
void ReadParsed(const JsonField& field,
                absl::StatusOr<T> (*parse)(std::string_view), Out& out) {
  if (field) out = field.Take(parse(field.Text()));
}

// A text such as "((2,2),(2,1))", or two lists.
Strategy ReadStrategy(const JsonField& field) {
  if (field.IsText()) return field.Take(Strategy::Parse(field.Text()));
  const std::vector<JsonField> cuts = field.Items();
  if (cuts.size() == 2) return {cuts[0].List(), cuts[1].List()};
  field.Fail("expected the cuts of A and those of B");
  return {};
}

absl::StatusOr<MatMulOptions> ReadMatMulOptions(const char* text) {
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField json,
      ParseOptions(
          text, {"transpose_a", "transpose_b", "unit", "precision",
                 "precision_round", "split_k", "group_size", "relu",
                 "out_dtype", "round", "saturate", "out_format", "strategy",
                 "devices", "reduce_scatter", "reduce_order", "reduce_dtype"}));
  MatMulOptions options = {.out_cast = ReadCastOptions(json)};
  json["transpose_a"].Read(options.transpose_a);
  json["transpose_b"].Read(options.transpose_b);
  json["unit"].Read(options.unit);
  json["precision"].Read(options.precision);
  ReadParsed(json["precision_round"], ParseRounding,
             options.precision_rounding);
  json["split_k"].Read(options.split_k);
  json["group_size"].Read(options.scales.group_size);
  json["relu"].Read(options.relu);
  ReadParsed(json["out_dtype"], ParseDataType, options.out_type);
  json["out_format"].Read(options.out_storage.format);
  ReadParsed(json["reduce_order"], Reduction::ParseOrder,
             options.reduction.order);
  ReadParsed(json["reduce_dtype"], ParseDataType, options.reduction.type);
  Distribution distribution;
  json["devices"].Read(distribution.devices);
  json["reduce_scatter"].Read(distribution.reduce_scatter);
  if (const JsonField strategy = json["strategy"]) {
    distribution.strategy = ReadStrategy(strategy);
    options.distribution = distribution;
  } else if (distribution.devices.value_or(1) != 1) {
    json["devices"].Fail("it needs a strategy");
  }
  NPUREF_RETURN_IF_ERROR(json.status());
  return options;
}

absl::StatusOr<Tensor> Multiply(Inputs& inputs, const char* text,
                                ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(MatMulOptions options, ReadMatMulOptions(text));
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
  ReadParsed(json["out_dtype"], ParseDataType, options.out_type);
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
