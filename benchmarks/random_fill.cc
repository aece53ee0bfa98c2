// Prints the best of two times, in seconds, to allocate and fill a random
// float16 matrix of the given rows and columns on one thread. A third word
// names the SIMD target. jobs.py runs it beside numpy.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/simd.h"

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return 2;
  if (argc == 4 && !npuref::UseSimdTarget(argv[3]).ok()) return 2;
  const auto layout = npuref::Layout::Make(
      npuref::DataType::kFloat16, {std::atoll(argv[1]), std::atoll(argv[2])});
  double best = INFINITY;
  for (int run = 0; run < 2; ++run) {
    const auto start = std::chrono::steady_clock::now();
    if (!layout.ok() || !npuref::RandomTensor(*layout, 1, {}, nullptr).ok())
      return 2;
    best = std::min(best, std::chrono::duration<double>(
                              std::chrono::steady_clock::now() - start)
                              .count());
  }
  std::printf("%g\n", best);
}
