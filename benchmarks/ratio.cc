#include "npuref/benchmarks/ratio.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <map>
#include <string_view>

#include "absl/strings/strip.h"
#include "npuref/layout/simd.h"

namespace npuref {
namespace {

// The latest ratio of each row, by group.
std::map<std::string, std::map<std::string, double>>& Ratios() {
  static std::map<std::string, std::map<std::string, double>> ratios;
  return ratios;
}

double Seconds(const std::function<void()>& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  benchmark::ClobberMemory();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// A run leaves the cache to its own liking: streaming stores, for one, evict
// the output that the other would have found there. So each gets several runs
// in a row, unless one run outlasts any cache.
double BestOfTurn(const std::function<void()>& run) {
  constexpr int kRunsInARow = 4;
  constexpr double kLongRun = 0.02;
  double best = Seconds(run);
  for (int i = 1; i < kRunsInARow && best < kLongRun; ++i)
    best = std::min(best, Seconds(run));
  return best;
}

}  // namespace

Race RunBeside(benchmark::State& state, const std::string& group,
               const std::function<void()>& ours,
               const std::function<void()>& peer) {
  Race best = {Seconds(ours), Seconds(peer)};
  while (state.KeepRunning()) {
    const double seconds = BestOfTurn(ours);
    state.SetIterationTime(seconds);
    best.ours = std::min(best.ours, seconds);
    best.peer = std::min(best.peer, BestOfTurn(peer));
  }
  state.counters["ratio"] = Ratios()[group][state.name()] =
      best.peer / best.ours;
  return best;
}

void RegisterRace(const std::string& name,
                  const std::function<void(benchmark::State&)>& run) {
  benchmark::RegisterBenchmark(name, run)->UseManualTime()->Unit(
      benchmark::kMicrosecond);
}

int RunRaces(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    std::string_view flag = argv[i];
    if (!absl::ConsumePrefix(&flag, "--target=") || !UseSimdTarget(flag).ok()) {
      std::fprintf(stderr, "cannot use %s\n", argv[i]);
      return 2;
    }
  }
  benchmark::AddCustomContext("SIMD target", SimdTarget());
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  for (const auto& [group, rows] : Ratios()) {
    double log_sum = 0;
    double worst = INFINITY;
    for (const auto& [name, ratio] : rows) {
      log_sum += std::log(ratio);
      worst = std::min(worst, ratio);
    }
    std::fprintf(stderr, "%s: geometric mean %.2f, worst %.2f, over %zu rows\n",
                 group.c_str(),
                 std::exp(log_sum / static_cast<double>(rows.size())), worst,
                 rows.size());
  }
  return 0;
}

}  // namespace npuref
