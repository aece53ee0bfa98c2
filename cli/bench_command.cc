// bench: a conversion's speed on this machine, beside memcpy's.

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "npuref/base/data_type.h"
#include "npuref/base/status.h"
#include "npuref/base/table.h"
#include "npuref/base/thread_pool.h"
#include "npuref/cli/command.h"
#include "npuref/cli/common_flags.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/plan_timing.h"
#include "npuref/layout/simd.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {
namespace {

absl::StatusOr<Report> Bench(Arguments& arguments) {
  const CastOptions cast = ReadCastOptions(arguments);
  NPUREF_ASSIGN_OR_RETURN(const Conversion::Layouts layouts,
                          ReadLayouts(arguments));
  ThreadPool* pool = arguments.Has("--threads") ? arguments.pool : nullptr;
  NPUREF_ASSIGN_OR_RETURN(
      const PlanTiming timing,
      PlanTiming::Measure(layouts.src, layouts.dst, cast, pool));
  Json json = {{"from", ToJson(layouts.src)},
               {"to", ToJson(layouts.dst)},
               {"target", SimdTarget()},
               {"threads", ThreadCount(pool)}};
  Rows rows = {{"cache", "npuref", "memcpy", "ratio"}};
  const auto rate = [&](double seconds) {
    return absl::StrFormat("%.1f GB/s",
                           static_cast<double>(timing.bytes) / seconds / 1e9);
  };
  for (const auto& [state, seconds] :
       {std::pair("warm", timing.warm), std::pair("cold", timing.cold)}) {
    const double ratio = seconds.copy / seconds.plan;
    json[state] = {{"seconds", seconds.plan},
                   {"memcpy_seconds", seconds.copy},
                   {"ratio", ratio}};
    rows.push_back({state, rate(seconds.plan), rate(seconds.copy),
                    absl::StrFormat("%.2f", ratio)});
  }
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
