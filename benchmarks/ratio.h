// Times our code and a peer in turns, and reports the ratio of the two.

#ifndef NPUREF_BENCHMARKS_RATIO_H_
#define NPUREF_BENCHMARKS_RATIO_H_

#include <functional>
#include <string>

#include "benchmark/benchmark.h"

namespace npuref {

// The best time of each, in seconds.
struct Race {
  double ours;
  double peer;
};

// Runs the two in turn, so that both meet the same machine. Reports our times,
// and the counter "ratio": the peer's best time over ours. The ratio also joins
// the geometric mean of `group`.
Race RunBeside(benchmark::State& state, const std::string& group,
               const std::function<void()>& ours,
               const std::function<void()>& peer);

// Registers a benchmark that calls RunBeside.
void RegisterRace(const std::string& name,
                  const std::function<void(benchmark::State&)>& run);

// Runs what is registered, then prints each group's geometric mean and worst
// row. Takes Google Benchmark's flags, and --target=NAME.
int RunRaces(int argc, char** argv);

}  // namespace npuref

#endif  // NPUREF_BENCHMARKS_RATIO_H_
