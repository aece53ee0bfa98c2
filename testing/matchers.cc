#include "npuref/testing/matchers.h"

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "npuref/base/status.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

absl::StatusOr<SharedTensor> LoadNamed(const std::string& folder,
                                       const std::string& name, Role role) {
  NPUREF_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Read(folder));
  NPUREF_ASSIGN_OR_RETURN(const GoldenFile* file, manifest.Named(name, role));
  return manifest.Load(*file);
}

std::vector<std::byte> BytesOrFailure(
    const absl::StatusOr<SharedTensor>& tensor) {
  if (tensor.ok()) return {tensor->ref.bytes.begin(), tensor->ref.bytes.end()};
  ADD_FAILURE() << tensor.status().message();
  return {};
}

// GoogleTest shows a matcher's explanation only for a failure.
void ReportPass(const Comparison& result) {
  for (const std::string& warning : result.warnings)
    std::cout << "[ WARNING  ] npuref: " << warning << std::endl;
  if (!result.warnings.empty()) {
    ::testing::Test::RecordProperty("npuref_warnings",
                                    absl::StrJoin(result.warnings, "\n"));
  }
  if (!result.sensitivity.empty())
    ::testing::Test::RecordProperty("npuref_sensitivity", result.sensitivity);
}

}  // namespace

std::string GoldenFolder(const std::string& case_name) {
  const char* folder = std::getenv("NPUREF_GOLDEN");
  if (folder == nullptr)
    ADD_FAILURE() << "NPUREF_GOLDEN is not set: use npu_golden_test, or set it "
                     "to a golden folder";
  return std::filesystem::path(folder == nullptr ? "" : folder) / case_name;
}

std::vector<std::byte> GoldenInput(const std::string& folder,
                                   const std::string& name) {
  return BytesOrFailure(LoadNamed(folder, name, Role::kInput));
}

std::vector<std::byte> GoldenPrefill(const std::string& folder,
                                     const std::string& name) {
  return BytesOrFailure(LoadNamed(folder, name, Role::kPrefill));
}

bool OutputMatcher::Matches(Bytes actual, std::ostream* out) const {
  const absl::StatusOr<Comparison> result = compare_(actual);
  if (out != nullptr)
    *out << "\n"
         << (result.ok() ? TextReport({&*result, 1})
                         : std::string(result.status().message()));
  const bool passed = result.ok() && result->passed;
  if (passed) ReportPass(*result);
  return passed;
}

OutputMatcher MatchesGolden(const std::string& folder,
                            const std::string& output,
                            const CompareOptions& options) {
  return {absl::StrCat("the golden ", output, output.empty() ? "in " : " in ",
                       folder),
          [=](Bytes actual) {
            return CompareOutput(folder, output, actual, options);
          }};
}

OutputMatcher MatchesTensor(const TensorRef& golden,
                            const CompareOptions& options) {
  return {"the golden " + golden.layout.ToString(),
          [=](Bytes actual) { return Compare(golden, actual, options); }};
}

OutputMatcher MatchesComputation(const Computation& computation,
                                 const Layout& output,
                                 const CompareOptions& options) {
  return {"what its operands give, as " + output.ToString(), [=](Bytes actual) {
            return CompareComputed(computation, {output, actual}, options);
          }};
}

}  // namespace npuref
