// The operators of the C ABI: running one, and judging a device's result of
// one.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/capi/boundary.h"
#include "npuref/catalog/call.h"
#include "npuref/catalog/catalog.h"
#include "npuref/catalog/named_call.h"
#include "npuref/golden/compare_tensor.h"

struct npuref_call {
  // Its inputs have layouts, and no data.
  npuref::NamedCall bound;
  // The port of each input, in the order in which the caller gave them.
  std::vector<size_t> ports;
};

namespace npuref::capi {
namespace {

thread_local std::string last_warnings;

const char* TextOrEmpty(const char* text) {
  return text == nullptr ? "" : text;
}

absl::Status GiveResults(std::string_view op, std::vector<Tensor> outputs,
                         const Warnings& warnings,
                         std::span<npuref_tensor*> results) {
  last_warnings = absl::StrJoin(warnings, "\n");
  if (outputs.size() > results.size())
    return Invalid(op, " gives ", outputs.size(),
                   " results, but there is room for ", results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = i < outputs.size()
                     ? NewTensor(SharedTensor::Of(std::move(outputs[i])))
                     : nullptr;
  }
  return absl::OkStatus();
}

absl::Status Run(const char* op, const npuref_named_tensor* inputs,
                 size_t count, const char* options, int threads,
                 npuref_tensor** results, size_t room) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  NPUREF_ASSIGN_OR_RETURN(const auto named, ByName(inputs, count));
  ThreadPool pool(threads);
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(
      std::vector<Tensor> outputs,
      CallOperator(op, named, TextOrEmpty(options), &pool, &warnings));
  return GiveResults(op, std::move(outputs), warnings, {results, room});
}

absl::Status CreateCall(const char* op,
                        std::span<const npuref_named_tensor> inputs,
                        const char* options, npuref_call** out) {
  NPUREF_ASSIGN_OR_RETURN(const auto named,
                          ByName(inputs.data(), inputs.size()));
  auto call = std::make_unique<npuref_call>();
  NPUREF_ASSIGN_OR_RETURN(call->bound,
                          NamedCall::Parse(op, named, TextOrEmpty(options)));
  for (const npuref_named_tensor& input : inputs) {
    NPUREF_ASSIGN_OR_RETURN(const size_t port,
                            call->bound.entry->FindInput(input.name));
    call->ports.push_back(port);
    call->bound.inputs[port]->bytes = {};
  }
  *out = call.release();
  return absl::OkStatus();
}

absl::Status RunCall(const npuref_call& call, const void* const* data,
                     int threads, std::span<npuref_tensor*> results) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  std::vector<std::optional<TensorRef>> inputs = call.bound.inputs;
  for (size_t i = 0; i < call.ports.size(); ++i) {
    TensorRef& input = *inputs[call.ports[i]];
    NPUREF_ASSIGN_OR_RETURN(input.bytes,
                            BytesAt(data[i], input.layout.byte_size()));
  }
  ThreadPool pool(threads);
  Warnings warnings;
  NPUREF_ASSIGN_OR_RETURN(std::vector<Tensor> outputs,
                          call.bound.RunOn(inputs, &pool, warnings));
  return GiveResults(call.bound.entry->name, std::move(outputs), warnings,
                     results);
}

absl::Status JudgeResult(const char* op, const npuref_named_tensor* inputs,
                         size_t count, const TensorRef& actual,
                         const char* options, int threads,
                         npuref_report** report) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  NPUREF_ASSIGN_OR_RETURN(const auto named, ByName(inputs, count));
  ThreadPool pool(threads);
  NPUREF_ASSIGN_OR_RETURN(
      const Comparison result,
      CompareWithOperator(op, named, TextOrEmpty(options), actual, &pool));
  *report = NewReport(result);
  return absl::OkStatus();
}

}  // namespace
}  // namespace npuref::capi

namespace capi = npuref::capi;

const char* npuref_operators(void) {
  const std::string* text = nullptr;
  capi::Guarded({}, [&] {
    static const auto* const kText =
        new std::string(npuref::JsonText(npuref::CatalogJson()));
    text = kText;
    return absl::OkStatus();
  });
  return text == nullptr ? nullptr : text->c_str();
}

npuref_status npuref_run(const char* op, const npuref_named_tensor* inputs,
                         size_t count, const char* options, int threads,
                         npuref_tensor** results, size_t room) {
  return capi::Guarded(
      {{"op", op}, {"inputs", inputs}, {"result", results}}, [&] {
        return capi::Run(op, inputs, count, options, threads, results, room);
      });
}

npuref_status npuref_call_create(const char* op,
                                 const npuref_named_tensor* inputs,
                                 size_t count, const char* options,
                                 npuref_call** call) {
  return capi::Guarded({{"op", op}, {"inputs", inputs}, {"call", call}}, [&] {
    return capi::CreateCall(op, {inputs, count}, options, call);
  });
}

npuref_status npuref_call_run(const npuref_call* call, const void* const* data,
                              int threads, npuref_tensor** results,
                              size_t room) {
  return capi::Guarded(
      {{"call", call}, {"data", data}, {"results", results}},
      [&] { return capi::RunCall(*call, data, threads, {results, room}); });
}

void npuref_call_destroy(npuref_call* call) { delete call; }

const char* npuref_last_warnings(void) { return capi::last_warnings.c_str(); }

npuref_status npuref_matmul(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return npuref_run("MatMul", inputs, count, options, threads, result, 1);
}

npuref_status npuref_conv2d(const npuref_named_tensor* inputs, size_t count,
                            const char* options, int threads,
                            npuref_tensor** result) {
  return npuref_run("Conv2D", inputs, count, options, threads, result, 1);
}

npuref_status npuref_compare_computed(const char* op,
                                      const npuref_named_tensor* inputs,
                                      size_t count, const npuref_tensor* actual,
                                      const char* options, int threads,
                                      npuref_report** report) {
  return capi::Guarded(
      {{"op", op}, {"inputs", inputs}, {"actual", actual}, {"report", report}},
      [&] {
        return capi::JudgeResult(op, inputs, count, actual->shared.ref, options,
                                 threads, report);
      });
}
