// bench: a conversion's speed on this machine, beside memcpy's.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/base/tensor_view.h"
#include "npuref/base/thread_pool.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/plan.h"
#include "npuref/layout/simd.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

// Larger than any cache.
constexpr int64_t kEvictionBytes = 256 << 20;

double Seconds(absl::FunctionRef<void()> run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// Every byte is below 0x40, so that floats are finite.
absl::StatusOr<Buffer> Touched(int64_t size) {
  NPUREF_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size));
  std::ranges::fill(buffer.bytes(), std::byte{0x31});
  return buffer;
}

// The best time of each, in turns. Warm, a turn is several runs in a row, so
// that the cache is as that side leaves it. Cold, the cache is emptied before
// each.
std::array<double, 2> BestTimes(
    const std::array<absl::FunctionRef<void()>, 2>& sides,
    MutableBytes eviction) {
  std::array<double, 2> best = {INFINITY, INFINITY};
  for (int round = 0; round < 5; ++round) {
    for (size_t side = 0; side < sides.size(); ++side) {
      for (size_t at = 0; at < eviction.size(); at += 64)
        eviction[at] = ~eviction[at];
      for (int run = 0; run < (eviction.empty() ? 4 : 1); ++run)
        best[side] = std::min(best[side], Seconds(sides[side]));
    }
  }
  return best;
}

absl::StatusOr<Report> Bench(Arguments& arguments) {
  const CastOptions cast = ReadCastOptions(arguments);
  NPUREF_ASSIGN_OR_RETURN(const Conversion::Layouts layouts,
                          ReadLayouts(arguments));
  NPUREF_ASSIGN_OR_RETURN(const Plan plan,
                          Plan::Make(layouts.src, layouts.dst, cast));
  const int64_t mean = (layouts.src.byte_size() + layouts.dst.byte_size()) / 2;
  if (mean == 0) return Invalid("an empty tensor takes no time");
  NPUREF_ASSIGN_OR_RETURN(const Buffer in,
                          Touched(std::max(layouts.src.byte_size(), mean)));
  NPUREF_ASSIGN_OR_RETURN(Buffer out,
                          Touched(std::max(layouts.dst.byte_size(), mean)));
  NPUREF_ASSIGN_OR_RETURN(Buffer eviction, Touched(kEvictionBytes));
  ThreadPool* pool = arguments.Has("--threads") ? arguments.pool : nullptr;
  absl::Status status;
  const auto ours = [&] {
    status.Update(plan.Run(in.bytes().first(layouts.src.byte_size()),
                           out.bytes().first(layouts.dst.byte_size()), pool));
  };
  const auto peer = [&] { std::memcpy(out.data(), in.data(), mean); };
  Json json = {{"from", ToJson(layouts.src)},
               {"to", ToJson(layouts.dst)},
               {"target", SimdTarget()},
               {"threads", ThreadCount(pool)}};
  Rows rows = {{"cache", "npuref", "memcpy", "ratio"}};
  for (const std::string state : {"warm", "cold"}) {
    const auto [own, copy] = BestTimes(
        {ours, peer}, state == "cold" ? eviction.bytes() : MutableBytes());
    const auto rate = [&](double seconds) {
      return absl::StrFormat("%.1f GB/s",
                             static_cast<double>(mean) / seconds / 1e9);
    };
    json[state] = {
        {"seconds", own}, {"memcpy_seconds", copy}, {"ratio", copy / own}};
    rows.push_back(
        {state, rate(own), rate(copy), absl::StrFormat("%.2f", copy / own)});
  }
  NPUREF_RETURN_IF_ERROR(status);
  return Report(json, absl::StrCat(layouts.src.ToString(), " -> ",
                                   layouts.dst.ToString(), "\n", Table(rows)));
}

}  // namespace

Command BenchCommand() {
  return {"bench",
          "Time a conversion beside memcpy, on one thread unless --threads is "
          "given",
          "--from NCHW --to NC1HWC0 --dtype float16 --shape 32,64,56,56",
          HintFlags(Flag::kRequired) + ConversionFlags() + CastFlags(), Bench};
}

}  // namespace npuref
