// How often each rule catches one dropped product, and how often it fails a
// correct result. Prints the table of docs/verdicts.md.

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "npuref/golden/random_tensor.h"
#include "npuref/verdict/judge.h"

namespace npuref {
namespace {

using enum DataType;

constexpr int64_t kSide = 32;
constexpr int kTrials = 20;
constexpr const char* kRules[] = {"bound", "statistical", "close:1e-3,1e-3,0"};
constexpr const char* kDevices[] = {"h100", "block=8,align=23",
                                    "block=32,align=24,round=rint", "exact"};

Tensor Uniform(const Shape& shape, uint64_t key, double low) {
  return RandomTensor(*Layout::Make(kFloat16, shape), key, Range{low, 1},
                      nullptr)
      .value();
}

struct Counts {
  int64_t caught = 0;
  int false_alarms = 0;
};

void Trial(int64_t depth, double low, int trial,
           std::array<Counts, std::size(kRules)>& counts) {
  const Tensor a = Uniform({kSide, depth}, 2 * trial, low);
  const Tensor b = Uniform({depth, kSide}, 2 * trial + 1, low);
  const MatMulOptions device = {.unit = kDevices[trial % std::size(kDevices)]};
  // Each row loses another k, so that each output lacks one product.
  Tensor lacking = Tensor::Copy(a.ref(), a.layout()).value();
  for (int64_t row = 0; row < kSide; ++row)
    std::fill_n(
        &lacking.bytes()[2 * (row * depth + (row * 131 + trial) % depth)], 2,
        std::byte{0});
  const Tensor golden = MatMul(a.ref(), b.ref()).value();
  const Tensor correct = MatMul(a.ref(), b.ref(), device).value();
  const Tensor faulty = MatMul(lacking.ref(), b.ref(), device).value();
  Reference reference(Computation::OfMatMul(a.ref(), b.ref()), nullptr);
  for (size_t rule = 0; rule < counts.size(); ++rule) {
    const Expectation expectation = {golden.ref(), *Rule::Parse(kRules[rule]),
                                     &reference};
    counts[rule].caught += Judge(expectation, faulty.bytes(), false, nullptr)
                               ->comparison.mismatches;
    counts[rule].false_alarms +=
        Judge(expectation, correct.bytes(), false, nullptr)->comparison.passed
            ? 0
            : 1;
  }
}

}  // namespace
}  // namespace npuref

int main() {
  std::puts(
      "| inputs | K | `bound` | `statistical` | rtol = atol = 1e-3 "
      "|\n|---|---|---|---|---|");
  for (const double low : {-1, 0}) {
    for (int64_t depth = 16; depth <= 16384; depth *= 4) {
      std::array<npuref::Counts, std::size(npuref::kRules)> counts;
      for (int trial = 0; trial < npuref::kTrials; ++trial)
        npuref::Trial(depth, low, trial, counts);
      std::printf("| [%g, 1] | %d |", low, static_cast<int>(depth));
      for (const auto& [caught, false_alarms] : counts) {
        std::printf(" %.1f%% / %d%% |",
                    100.0 * static_cast<double>(caught) /
                        (npuref::kTrials * npuref::kSide * npuref::kSide),
                    100 * false_alarms / npuref::kTrials);
      }
      std::puts("");
    }
  }
}
