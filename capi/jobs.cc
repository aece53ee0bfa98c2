#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/capi/boundary.h"
#include "npuref/cli/command_line.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/compare_tensor.h"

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
