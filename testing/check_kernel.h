// Tests a kernel at many shapes. If it fails, this finds the smallest failing
// case and the cause. See docs/testing.md.
//
//   absl::StatusOr<KernelReport> report = CheckKernel(case_text, [](KernelCall&
//   call) {
//     MyGemm(call.inputs[0].bytes, call.inputs[1].bytes,
//     call.outputs[0].bytes(), call.sizes.at("m"), ...); return
//     absl::OkStatus();
//   });
//   EXPECT_TRUE(report->passed) << report->text;

#ifndef NPUREF_TESTING_CHECK_KERNEL_H_
#define NPUREF_TESTING_CHECK_KERNEL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/base/thread_pool.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// One run of a kernel.
struct KernelCall {
  // Such as "m", "k" and "n".
  std::map<std::string, int64_t> sizes;
  // In the order of the case, and stored as it says. Their padding is poisoned.
  std::vector<TensorRef> inputs;
  // For the kernel to write. They are prefilled, so that a skipped tile shows.
  std::vector<Tensor> outputs;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  // The text of this run's manifest.json, which has its case.
  std::string manifest;
};

// An error or an exception is a failure of the kernel, and is shrunk like a
// wrong result. But Cancelled ends the search.
using KernelFunction = std::function<absl::Status(KernelCall& call)>;

struct KernelOptions {
  // The sizes that the kernel takes, for the axes that cannot have any.
  std::map<std::string, std::vector<int64_t>> sizes;
  // The most runs of the search. Shrinking and diagnosing a failure take more.
  int64_t runs = 200;
  uint64_t seed = 0;
  // A folder that gets the failing case. If empty, the text has the case
  // instead.
  std::string save;
  // Where the case's files are named from.
  std::string case_path;
  Progress progress;
};

struct KernelReport {
  bool passed = true;
  // For people, and as one JSON object.
  std::string text;
  std::string json;
  // Of a failure: the smallest failing sizes, and the text of their case.
  std::map<std::string, int64_t> sizes;
  std::string failing_case;
  // The comparison that says most. Its cause may have been found at larger
  // sizes. None if the kernel gave no output.
  std::optional<Comparison> comparison;
  Warnings warnings;
};

// The case gives the operator, its options, and the tensors' types and formats.
// Its sizes are only an example. A kernel that fails is a report. A case or an
// option that is wrong is an error.
absl::StatusOr<KernelReport> CheckKernel(std::string_view case_text,
                                         const KernelFunction& kernel,
                                         const KernelOptions& options = {},
                                         ThreadPool* pool = nullptr);

// Runs each call in a forked process, so that a crash, or a call that takes
// longer than `seconds`, is a failure like any other. A device's runtime must
// then be started within the call.
KernelFunction InOwnProcess(KernelFunction kernel, double seconds);

// A kernel that is a program, with its arguments. It runs without a shell, in a
// new folder that has input/, manifest.json and case.json, and must write
// output/. Each size is also in its environment, as NPUREF_M and so on. Fails
// if there is no such program.
absl::StatusOr<KernelFunction> ProgramKernel(std::vector<std::string> words,
                                             double seconds);

}  // namespace npuref

#endif  // NPUREF_TESTING_CHECK_KERNEL_H_
