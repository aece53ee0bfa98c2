// Each layout change beside memcpy of (input + output) / 2 bytes, on one
// thread.

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/buffer.h"
#include "npuref/benchmarks/ratio.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/plan.h"

namespace npuref {
namespace {

using enum DataType;

struct Workload {
  Conversion conversion;
  Shape shape;
  DataType type;
};

std::vector<Workload> Standard() {
  return {
      {{"NCHW", "NC1HWC0"}, {32, 64, 56, 56}, kFloat16},
      {{"NCHW", "NC1HWC0"}, {32, 3, 224, 224}, kFloat16},
      {{"NCHW", "NC1HWC0"}, {32, 2048, 7, 7}, kFloat16},
      {{"NCHW", "NC1HWC0"}, {32, 256, 28, 28}, kInt8},
      {{"NCHW", "NC1HWC0"}, {8, 256, 56, 56}, kFloat32},
      {{"NHWC", "NC1HWC0"}, {32, 56, 56, 64}, kFloat16},
      {{"NCHW", "FRACTAL_Z"}, {512, 512, 3, 3}, kFloat16},
      {{"NCHW", "FRACTAL_Z"}, {2048, 1024, 1, 1}, kFloat32},
      {{"HWCN", "FRACTAL_Z"}, {3, 3, 512, 512}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {4096, 11008}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {4096, 4096}, kInt8},
      {{"ND", "FRACTAL_NZ"}, {1000, 1001}, kFloat32},
      {{"NC1HWC0", "NCHW"}, {32, 64, 56, 56}, kFloat16},
      {{"NC1HWC0", "NCHW"}, {32, 2048, 7, 7}, kFloat16},
      {{"FRACTAL_Z", "NCHW"}, {512, 512, 3, 3}, kFloat16},
      {{"FRACTAL_NZ", "ND"}, {4096, 11008}, kFloat16},
      {{"NCHW", "FRACTAL_Z", "", {.groups = 32}}, {1024, 32, 3, 3}, kFloat16},
      {{"NCHW", "FRACTAL_Z", "", {.groups = 960}}, {960, 1, 5, 5}, kFloat16},
      {{"NCDHW", "NDC1HWC0"}, {4, 64, 16, 56, 56}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {4096, 11008}, kInt4},
      {{"ND", "FRACTAL_NZ", "", {}, kFloat16}, {4096, 4096}, kFloat32},
      {{"ND", "FRACTAL_ZN"}, {4096, 4096}, kFloat16},
      {{"FRACTAL_NZ", "FRACTAL_ZZ"}, {4096, 4096}, kFloat16},
  };
}

// Other shapes of the same kinds, which show tuning that fits one row only.
std::vector<Workload> Others() {
  return {
      {{"NCHW", "NC1HWC0"}, {16, 200, 35, 35}, kFloat16},
      {{"NCHW", "NC1HWC0"}, {16, 3, 299, 299}, kInt8},
      {{"NCHW", "NC1HWC0"}, {32, 1024, 14, 14}, kFloat32},
      {{"NHWC", "NC1HWC0"}, {16, 224, 224, 3}, kFloat16},
      {{"NC1HWC0", "NCHW"}, {16, 3, 224, 224}, kFloat16},
      {{"NCHW", "NHWC"}, {32, 3, 224, 224}, kFloat16},
      {{"NCHW", "NHWC"}, {32, 256, 28, 28}, kFloat16},
      {{"NCHW", "FRACTAL_Z"}, {384, 256, 5, 5}, kFloat16},
      {{"NCHW", "FRACTAL_Z"}, {640, 640, 3, 3}, kInt8},
      {{"NCHW", "FRACTAL_Z"}, {256, 256, 3, 3}, kFloat32},
      {{"FRACTAL_Z", "NCHW"}, {320, 640, 3, 3}, kFloat32},
      {{"NCHW", "FRACTAL_Z", "", {.groups = 32}}, {512, 8, 3, 3}, kFloat16},
      {{"NCHW", "FRACTAL_Z", "", {.groups = 1152}}, {1152, 1, 3, 3}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {5001, 3001}, kFloat16},
      {{"FRACTAL_NZ", "ND"}, {5001, 3001}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {96, 197, 197}, kFloat16},
      {{"ND", "FRACTAL_NZ"}, {4096, 4097}, kInt4},
      {{"ND", "FRACTAL_NZ", "", {}, kBFloat16}, {3072, 768}, kFloat32},
      {{"ND", "FRACTAL_ZN"}, {5120, 5120}, kInt8},
  };
}

std::string NameOf(const Workload& work) {
  const Conversion& c = work.conversion;
  std::string name =
      absl::StrCat(c.from, ">", c.to, "/", absl::StrJoin(work.shape, "x"), "/",
                   Name(work.type));
  if (c.cast) absl::StrAppend(&name, ">", Name(*c.cast));
  if (c.options.groups) absl::StrAppend(&name, "/groups=", *c.options.groups);
  return name;
}

Plan MakePlan(const Workload& work) {
  const auto [src, dst] =
      work.conversion.Resolve(work.type, work.shape).value();
  return Plan::Make(src, dst).value();
}

// Every byte is below 0x40, so that floats are finite.
Buffer Touched(int64_t size) {
  Buffer buffer = Buffer::Allocate(size).value();
  for (int64_t i = 0; i < size; ++i)
    buffer.data()[i] = static_cast<std::byte>(i % 61);
  return buffer;
}

void Transform(benchmark::State& state, const std::string& group,
               const Workload& work) {
  const auto [src, dst] =
      work.conversion.Resolve(work.type, work.shape).value();
  const Plan plan = MakePlan(work);
  const int64_t mean = (src.byte_size() + dst.byte_size()) / 2;
  // Both use the same two buffers, so neither finds the cache warmer.
  const Buffer in = Touched(std::max(src.byte_size(), mean));
  Buffer out = Touched(std::max(dst.byte_size(), mean));
  const Race race = RunBeside(
      state, group,
      [&] {
        if (!plan.Run(in.bytes().first(src.byte_size()),
                      out.bytes().first(dst.byte_size()))
                 .ok()) {
          state.SkipWithError("the plan failed");
        }
      },
      [&] { std::memcpy(out.data(), in.data(), mean); });
  state.counters["GB/s"] = static_cast<double>(mean) / race.ours / 1e9;
}

void Register(const std::string& group,
              const std::vector<Workload>& workloads) {
  for (const Workload& work : workloads) {
    RegisterRace(group + "/" + NameOf(work), [=](benchmark::State& state) {
      Transform(state, group, work);
    });
  }
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  npuref::Register("standard", npuref::Standard());
  npuref::Register("other", npuref::Others());
  for (const npuref::Workload& work : npuref::Standard()) {
    benchmark::RegisterBenchmark("planning/" + NameOf(work),
                                 [=](benchmark::State& state) {
                                   while (state.KeepRunning())
                                     benchmark::DoNotOptimize(MakePlan(work));
                                 });
  }
  return npuref::RunRaces(argc, argv);
}
