// The operators of the C ABI: running one, and judging a device's result of
// one.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/capi/boundary.h"
#include "npuref/catalog/call.h"
#include "npuref/catalog/catalog.h"
#include "npuref/golden/compare_tensor.h"

namespace npuref::capi {
namespace {

thread_local std::string last_warnings;

const char* TextOrEmpty(const char* text) {
  return text == nullptr ? "" : text;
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
  last_warnings = absl::StrJoin(warnings, "\n");
  if (outputs.size() > room)
    return Invalid(op, " gives ", outputs.size(),
                   " results, but there is room for ", room);
  for (size_t i = 0; i < room; ++i) {
    results[i] = i < outputs.size()
                     ? NewTensor(SharedTensor::Of(std::move(outputs[i])))
                     : nullptr;
  }
  return absl::OkStatus();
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
