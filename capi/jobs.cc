#include <vector>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/capi/boundary.h"
#include "npuref/cli/command_line.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/compare_tensor.h"
#include "npuref/golden/masked_compare.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/testing/check_kernel.h"

struct npuref_report {
  npuref::Report report;
  std::string warnings;
};

namespace npuref::capi {
namespace {

using Comparer = absl::FunctionRef<absl::StatusOr<Comparison>(
    Bytes, const CompareOptions&, ThreadPool*)>;

absl::Status Judge(Comparer compare, const void* actual, size_t size,
                   const char* text, int threads, npuref_report** out) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  NPUREF_ASSIGN_OR_RETURN(const Bytes bytes, BytesAt(actual, size));
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField json,
      ParseOptions(text, {std::begin(kCompareKeys), std::end(kCompareKeys)}));
  NPUREF_ASSIGN_OR_RETURN(const CompareOptions options,
                          ReadCompareOptions(json));
  ThreadPool pool(threads);
  NPUREF_ASSIGN_OR_RETURN(const Comparison result,
                          compare(bytes, options, &pool));
  *out = NewReport(result);
  return absl::OkStatus();
}

absl::Status CallBack(npuref_kernel kernel, void* context, KernelCall& call) {
  Json json = {{"sizes", call.sizes},
               {"inputs", Json::array()},
               {"outputs", Json::array()}};
  const auto describe = [&](const char* list, const std::string& name,
                            const Layout& layout) {
    json[list].emplace_back(ToJson(layout))["name"] = name;
  };
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    describe("inputs", call.input_names[i], call.inputs[i].layout);
    inputs.push_back(call.inputs[i].bytes.data());
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    describe("outputs", call.output_names[i], call.outputs[i].layout());
    outputs.push_back(call.outputs[i].bytes().data());
  }
  char message[2048] = {};
  const int answer =
      kernel(context, CompactJsonText(json).c_str(), inputs.data(),
             outputs.data(), message, sizeof(message) - 1);
  if (answer == 0) return absl::OkStatus();
  if (answer == NPUREF_KERNEL_STOP)
    return absl::CancelledError("the kernel has ended the search");
  return {answer == NPUREF_KERNEL_HUNG ? absl::StatusCode::kDeadlineExceeded
                                       : absl::StatusCode::kUnknown,
          message};
}

absl::Status SearchSizes(const char* case_text, const KernelFunction& kernel,
                         const char* text, int threads, npuref_report** out) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField json,
      ParseOptions(text, {"sizes", "runs", "seed", "save", "case_path"}));
  KernelOptions options;
  if (json["sizes"]) {
    for (const auto& [axis, sizes] : json["sizes"].Members())
      options.sizes[axis] = sizes.Integers();
  }
  if (json["seed"]) options.seed = json["seed"].Unsigned();
  json["runs"].Read(options.runs);
  json["save"].Read(options.save);
  json["case_path"].Read(options.case_path);
  NPUREF_RETURN_IF_ERROR(json.status());
  ThreadPool pool(threads);
  NPUREF_ASSIGN_OR_RETURN(const KernelReport found,
                          CheckKernel(case_text, kernel, options, &pool));
  Report report(Json(), found.text, found.passed);
  report.json = found.json;
  *out = new npuref_report{.report = std::move(report),
                           .warnings = absl::StrJoin(found.warnings, "\n")};
  return absl::OkStatus();
}

}  // namespace

npuref_report* NewReport(const Comparison& result) {
  LeaveIfStopped();
  Report report(Json(), TextReport({&result, 1}), result.passed);
  report.json = JsonReport({&result, 1});
  return new npuref_report{.report = std::move(report),
                           .warnings = absl::StrJoin(result.warnings, "\n")};
}

}  // namespace npuref::capi

namespace capi = npuref::capi;

npuref_status npuref_compare(const npuref_tensor* golden, const void* actual,
                             size_t bytes, const char* options, int threads,
                             npuref_report** report) {
  const auto compare = [&](const auto&... rest) {
    return npuref::Compare(golden->shared.ref, rest...);
  };
  return capi::Guarded({{"golden", golden}, {"report", report}}, [&] {
    return capi::Judge(compare, actual, bytes, options, threads, report);
  });
}

npuref_status npuref_compare_masked(const npuref_tensor* golden,
                                    const npuref_tensor* mask,
                                    const void* actual, size_t bytes,
                                    const char* options, int threads,
                                    npuref_report** report) {
  const auto compare = [&](npuref::Bytes stored, const auto&... rest) {
    const npuref::TensorRef& want = golden->shared.ref;
    return npuref::CompareMasked(want, {want.layout, stored}, mask->shared.ref,
                                 rest...);
  };
  return capi::Guarded(
      {{"golden", golden}, {"mask", mask}, {"report", report}}, [&] {
        return capi::Judge(compare, actual, bytes, options, threads, report);
      });
}

npuref_status npuref_compare_output(const char* golden, const char* output,
                                    const void* actual, size_t bytes,
                                    const char* options, int threads,
                                    npuref_report** report) {
  const auto compare = [&](const auto&... rest) {
    return npuref::CompareOutput(golden, output, rest...);
  };
  return capi::Guarded(
      {{"golden", golden}, {"output", output}, {"report", report}}, [&] {
        return capi::Judge(compare, actual, bytes, options, threads, report);
      });
}

npuref_status npuref_command(const char* const* words, size_t count,
                             npuref_report** report) {
  return capi::Guarded({{"words", words}, {"report", report}}, [&] {
    const auto result = npuref::RunCommandLine({words, count});
    if (result.ok())
      *report = new npuref_report{result->report,
                                  absl::StrJoin(result->warnings, "\n")};
    return result.status();
  });
}

npuref_status npuref_check_kernel(const char* case_text, npuref_kernel kernel,
                                  void* context, const char* options,
                                  int threads, npuref_report** report) {
  const auto call_back = [=](npuref::KernelCall& call) {
    return capi::CallBack(kernel, context, call);
  };
  return capi::Guarded({{"case_text", case_text},
                        {"kernel", reinterpret_cast<const void*>(kernel)},
                        {"report", report}},
                       [&] {
                         return capi::SearchSizes(case_text, call_back, options,
                                                  threads, report);
                       });
}

int npuref_report_passed(const npuref_report* report) {
  return report != nullptr && report->report.passed ? 1 : 0;
}

const char* npuref_report_text(const npuref_report* report) {
  return report == nullptr ? nullptr : report->report.text.c_str();
}

const char* npuref_report_json(const npuref_report* report) {
  return report == nullptr ? nullptr : report->report.json.c_str();
}

const char* npuref_report_warnings(const npuref_report* report) {
  return report == nullptr ? nullptr : report->warnings.c_str();
}

void npuref_report_destroy(npuref_report* report) { delete report; }
