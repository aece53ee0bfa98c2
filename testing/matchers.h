// GoogleTest matchers for a kernel's output, which may be any contiguous
// container. A failure prints the diagnosis, and a pass its warnings. See
// docs/testing.md.
//
//   EXPECT_THAT(y, npuref::MatchesGolden(npuref::GoldenFolder()));

#ifndef NPUREF_TESTING_MATCHERS_H_
#define NPUREF_TESTING_MATCHERS_H_

#include <cstddef>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "npuref/base/tensor_view.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/tensor.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/computation.h"

namespace npuref {

// The folder that npu_golden_test gave this test, or a case's within it.
std::string GoldenFolder(const std::string& case_name = "");

// The bytes of a golden folder's input, named as "a" or "rank_3/a", and of the
// prefill of an output. If there is none, the test fails and they are empty.
std::vector<std::byte> GoldenInput(const std::string& folder,
                                   const std::string& name);
std::vector<std::byte> GoldenPrefill(const std::string& folder,
                                     const std::string& name = "");

class OutputMatcher {
 public:
  using is_gtest_matcher = void;

  OutputMatcher(std::string golden,
                std::function<absl::StatusOr<Comparison>(Bytes)> compare)
      : golden_(std::move(golden)), compare_(std::move(compare)) {}

  template <typename Container>
  bool MatchAndExplain(const Container& actual, std::ostream* out) const {
    return Matches(std::as_bytes(std::span(actual)), out);
  }
  void DescribeTo(std::ostream* out) const { *out << "matches " << golden_; }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "does not match " << golden_;
  }

 private:
  bool Matches(Bytes actual, std::ostream* out) const;

  std::string golden_;
  std::function<absl::StatusOr<Comparison>(Bytes)> compare_;
};

// As CompareOutput judges.
OutputMatcher MatchesGolden(const std::string& folder,
                            const std::string& output = "",
                            const CompareOptions& options = {});

// As Compare judges. The tensor's memory must outlive the matcher.
OutputMatcher MatchesTensor(const TensorRef& golden,
                            const CompareOptions& options = {});

// As CompareComputed judges: by the operands alone. `output` says how the
// kernel's output is stored. The operands' memory must outlive the matcher.
OutputMatcher MatchesComputation(const Computation& computation,
                                 const Layout& output,
                                 const CompareOptions& options = {});

}  // namespace npuref

#endif  // NPUREF_TESTING_MATCHERS_H_
