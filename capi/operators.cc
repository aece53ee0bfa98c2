// The operators of the C ABI: running one, and judging a device's result of
// one.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/capi/boundary.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/matmul_case.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/verdict/computation.h"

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

absl::StatusOr<Computation> ReadMatMul(Inputs& inputs, const JsonField& json) {
  MatMulOptions options = ReadMatMulOptions(json);
  if (const JsonField type = json["out_dtype"]) options.out_type = type.Type();
  json["out_format"].Read(options.out_storage.format);
  NPUREF_RETURN_IF_ERROR(json.status());
  NPUREF_ASSIGN_OR_RETURN(const TensorRef a, inputs.Need("a"));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef b, inputs.Need("b"));
  options.bias = inputs.Take("bias");
  for (const ScaleField& field : kScaleFields)
    options.scales.*field.tensor = inputs.Take(field.name);
  return Computation::OfMatMul(a, b, options);
}

std::vector<std::string_view> Conv2DKeys() {
  return {"strides", "dilations", "pads",  "groups",
          "unit",    "precision", "round", "saturate"};
}

absl::StatusOr<Computation> ReadConv2D(Inputs& inputs, const JsonField& json) {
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
  return Computation::OfConv2D(x, filter, options);
}

// An operator with its inputs and options, as a caller gave them.
struct Request {
  // `more_keys` are allowed beside the operator's own.
  static absl::StatusOr<Request> Read(
      Computation::Kind kind, const npuref_named_tensor* tensors, size_t count,
      const char* options, const std::vector<std::string_view>& more_keys) {
    const bool is_matmul = kind == Computation::kMatMul;
    NPUREF_ASSIGN_OR_RETURN(auto named, ByName(tensors, count));
    Inputs inputs(std::move(named));
    std::vector<std::string_view> keys =
        is_matmul ? MatMulKeys() : Conv2DKeys();
    keys.insert(keys.end(), more_keys.begin(), more_keys.end());
    NPUREF_ASSIGN_OR_RETURN(const JsonField json, ParseOptions(options, keys));
    NPUREF_ASSIGN_OR_RETURN(
        Computation computation,
        is_matmul ? ReadMatMul(inputs, json) : ReadConv2D(inputs, json));
    NPUREF_RETURN_IF_ERROR(inputs.CheckAllTaken());
    return Request{.computation = std::move(computation), .options = json};
  }

  Computation computation;
  JsonField options;
};

npuref_status Call(Computation::Kind kind, const npuref_named_tensor* tensors,
                   size_t count, const char* options, int threads,
                   npuref_tensor** result) {
  return Guarded(
      {{"inputs", tensors}, {"result", result}}, [&]() -> absl::Status {
        NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
        NPUREF_ASSIGN_OR_RETURN(const Request request,
                                Request::Read(kind, tensors, count, options,
                                              {"out_dtype", "out_format"}));
        const Computation& stated = request.computation;
        const std::vector<TensorRef>& operands = stated.operands;
        ThreadPool pool(threads);
        NPUREF_ASSIGN_OR_RETURN(
            Tensor tensor,
            kind == Computation::kMatMul
                ? MatMul(operands[0], operands[1], stated.options, &pool)
                : Conv2D(operands[0], operands[1], stated.window, &pool));
        *result = NewTensor(SharedTensor::Of(std::move(tensor)));
        return absl::OkStatus();
      });
}

absl::Status JudgeComputed(std::string_view op,
                           const npuref_named_tensor* tensors, size_t count,
                           const TensorRef& actual, const char* options,
                           int threads, npuref_report** report) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  constexpr std::string_view kNames[] = {"MatMul", "Conv2D"};
  NPUREF_ASSIGN_OR_RETURN(
      const Computation::Kind kind,
      ParseChoice<Computation::Kind>("operator", op, kNames));
  NPUREF_ASSIGN_OR_RETURN(
      const Request request,
      Request::Read(kind, tensors, count, options, {"rule", "metrics"}));
  NPUREF_ASSIGN_OR_RETURN(const CompareOptions compare,
                          ReadCompareOptions(request.options));
  ThreadPool pool(threads);
  NPUREF_ASSIGN_OR_RETURN(
      const Comparison result,
      CompareComputed(request.computation, actual, compare, &pool));
  *report = NewReport(result);
  return absl::OkStatus();
}

}  // namespace
}  // namespace npuref::capi

namespace capi = npuref::capi;

npuref_status npuref_matmul(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return capi::Call(npuref::Computation::kMatMul, inputs, count, options,
                    threads, result);
}

npuref_status npuref_conv2d(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return capi::Call(npuref::Computation::kConv2D, inputs, count, options,
                    threads, result);
}

npuref_status npuref_compare_computed(const char* op,
                                      const npuref_named_tensor* inputs,
                                      size_t count, const npuref_tensor* actual,
                                      const char* options, int threads,
                                      npuref_report** report) {
  return capi::Guarded(
      {{"op", op}, {"inputs", inputs}, {"actual", actual}, {"report", report}},
      [&] {
        return capi::JudgeComputed(op, inputs, count, actual->shared.ref,
                                   options, threads, report);
      });
}
