// How often each rule fails a correct device, and how often it passes a faulty
// one. Prints the tables of docs/verdicts.md.
//
//   verdicts [TRIALS [FIRST_SEED [RULES]]]
//
// RULES is how many of the rules to try, and 1 tries only the default.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/thread_pool.h"
#include "npuref/benchmarks/verdict_trials.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/sharding.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {
namespace {

using enum DataType;

constexpr const char* kRules[] = {"residual", "bound",  "statistical",
                                  "close",    "msopst", "metrics"};

// The wrong verdicts of each rule, for one row of a table.
class Row {
 public:
  void Count(size_t rule, std::optional<bool> is_wrong) {
    tried_[rule] += is_wrong ? 1 : 0;
    wrong_[rule] += is_wrong.value_or(false) ? 1 : 0;
  }

  void Print(const std::string& name, size_t rules) const {
    std::string line = absl::StrCat("| ", name, " | ", tried_[0], " |");
    for (size_t rule = 0; rule < rules; ++rule)
      absl::StrAppend(&line, " ",
                      tried_[rule] == 0 ? "-" : absl::StrCat(wrong_[rule]),
                      " |");
    std::puts(line.c_str());
  }

 private:
  std::array<int64_t, std::size(kRules)> tried_ = {};
  std::array<int64_t, std::size(kRules)> wrong_ = {};
};

void PrintHeading(const char* what, size_t rules) {
  std::printf("\n| %s | results |", what);
  for (size_t rule = 0; rule < rules; ++rule)
    std::printf(" `%s` |", kRules[rule]);
  std::printf("\n|---|---|");
  for (size_t rule = 0; rule < rules; ++rule) std::printf("---|");
  std::puts("");
}

class CorrectDevices {
 public:
  explicit CorrectDevices(size_t rules) : rules_(rules) {}

  void Try(const std::string& form, const std::string& description,
           const Computation& computation, const TensorRef& actual) {
    for (size_t rule = 0; rule < rules_; ++rule) {
      std::string why;
      std::optional<bool> fails =
          RulePasses(kRules[rule], computation, actual, why);
      if (fails) fails = !*fails;
      const std::lock_guard lock(mutex_);
      rows_[form].Count(rule, fails);
      all_.Count(rule, fails);
      if (rule > 0 || !*fails) continue;
      ++false_failures_;
      std::printf("FALSE FAILURE %s: %s\n", description.c_str(), why.c_str());
    }
  }

  void TryCaptures() {
    const std::vector<std::string> paths =
        ListFolder("tests/ops/captures").value();
    for (const std::string& path : paths) {
      if (!path.ends_with(".safetensors")) continue;
      const SharedTensor a = ReadTensor(path + ":a").value();
      const SharedTensor b = ReadTensor(path + ":b").value();
      const SharedTensor bias = ReadTensor(path + ":bias").value();
      const SharedTensor d = ReadTensor(path + ":d").value();
      Try("H100 captures", path,
          Computation::OfMatMul(a.ref, b.ref, {.bias = bias.ref}), d.ref);
    }
  }

  // Gives the number of the default rule's false failures.
  int64_t Print() const {
    PrintHeading("correct devices that fail", rules_);
    for (const auto& [form, row] : rows_) row.Print(form, rules_);
    all_.Print("all", rules_);
    return false_failures_;
  }

 private:
  const size_t rules_;
  std::mutex mutex_;
  std::map<std::string, Row> rows_;
  Row all_;
  int64_t false_failures_ = 0;
};

// A layer of a model: uniform inputs, a 64 x 96 output, and a tensor core.
struct Layer {
  DataType type;
  DataType out_type;
  int64_t depth;
  int64_t ranks = 1;
};

constexpr Layer kLayers[] = {
    {kFloat16, kFloat16, 256},        {kFloat16, kFloat32, 4096},
    {kFloat16, kFloat16, 16384},      {kBFloat16, kBFloat16, 4096},
    {kBFloat16, kBFloat16, 28672},    {kBFloat16, kBFloat16, 8192, 8},
    {kFloat16, kFloat16, 14336, 16},  {kFloat8E4M3Fn, kBFloat16, 768},
    {kFloat8E4M3Fn, kBFloat16, 7168}, {kFloat8E5M2, kFloat32, 4096}};

struct Fault {
  const char* name;
  // What the sums are multiplied by, and how many k they lack.
  float gain = 1;
  int64_t lost_k = 0;
  bool in_one_tile = false;
};

constexpr Fault kFaults[] = {
    {.name = "no fault, for comparison"},
    {.name = "all zeros", .gain = 0},
    {.name = "negated", .gain = -1},
    {.name = "2% too large", .gain = 1.02F},
    {.name = "one k lost", .lost_k = 1},
    {.name = "16 k lost", .lost_k = 16},
    {.name = "16 k lost in one tile", .lost_k = 16, .in_one_tile = true}};

Tensor FaultyResult(const Computation& computation, const Fault& fault,
                    uint64_t seed) {
  const TensorRef& a = computation.operands[0];
  const TensorRef& b = computation.operands[1];
  MatMulOptions options = computation.options;
  options.unit =
      Bits(a.layout.type()) == 8 ? "block=32,align=13,result=13" : "h100";
  const Tensor gain = RandomTensor(*Layout::Make(kFloat32, {1}), 0,
                                   Range{fault.gain, fault.gain}, nullptr)
                          .value();
  options.scales.scale = gain.ref();
  Tensor lacking = Tensor::Copy(a, a.layout).value();
  const int64_t depth = a.layout.shape()[1];
  const auto first = static_cast<int64_t>(16 * (seed * 7919 % (depth / 16)));
  for (int64_t row = 0; row < a.layout.shape()[0]; ++row) {
    std::fill_n(
        &lacking.bytes()[ByteSize(a.layout.type(), row * depth + first)],
        ByteSize(a.layout.type(), fault.lost_k), std::byte{0});
  }
  Tensor faulty = MatMul(lacking.ref(), b, options).value();
  if (!fault.in_one_tile) return faulty;
  Tensor result = MatMul(a, b, options).value();
  const Slice tile = {.offset = {16, 32}, .shape = {16, 16}};
  result.Paste(*Window(faulty.ref(), tile), tile.offset).IgnoreError();
  return result;
}

void PrintFaultyDevices(size_t rules) {
  constexpr int kSeeds = 10;
  PrintHeading("faulty devices that pass", rules);
  for (const Fault& fault : kFaults) {
    Row row;
    for (const Layer& layer : kLayers) {
      for (uint64_t seed = 0; seed < kSeeds; ++seed) {
        const auto uniform = [&](const Shape& shape, uint64_t key) {
          return RandomTensor(*Layout::Make(layer.type, shape), key, {},
                              nullptr)
              .value();
        };
        const Tensor a = uniform({64, layer.depth}, 2 * seed);
        const Tensor b = uniform({layer.depth, 96}, 2 * seed + 1);
        const Computation computation = Computation::OfMatMul(
            a.ref(), b.ref(),
            {.out_type = layer.out_type,
             .distribution =
                 Distribution{.strategy = {{1, layer.ranks}, {layer.ranks, 1}}},
             .reduction = {.type = layer.out_type}});
        const Tensor actual = FaultyResult(computation, fault, seed);
        std::string why;
        for (size_t rule = 0; rule < rules; ++rule)
          row.Count(rule,
                    RulePasses(kRules[rule], computation, actual.ref(), why));
      }
    }
    row.Print(fault.name, rules);
  }
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  const auto argument = [&](int place, int64_t otherwise) {
    return place < argc ? std::atoll(argv[place]) : otherwise;
  };
  const int64_t trials = argument(1, 100'000);
  const int64_t first_seed = argument(2, 0);
  const auto rules = static_cast<size_t>(
      std::clamp<int64_t>(argument(3, 99), 1, std::size(npuref::kRules)));
  npuref::CorrectDevices correct(rules);
  npuref::ThreadPool pool;
  npuref::ParallelFor(&pool, trials, [&](int64_t task, int /*worker*/) {
    const int64_t seed = first_seed + task;
    // One in sixteen has the depth of a large model with many outputs.
    const auto trial =
        npuref::CorrectTrial::Draw(seed, seed % 16 == 0 ? 1 << 26 : 1 << 21);
    correct.Try(std::string(trial.form),
                absl::StrCat("seed ", seed, "; ", trial.description),
                trial.computation, trial.tensors.back().ref());
  });
  correct.TryCaptures();
  const int64_t false_failures = correct.Print();
  npuref::PrintFaultyDevices(rules);
  return false_failures == 0 ? 0 : 1;
}
