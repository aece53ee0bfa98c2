#include <algorithm>

#include "nlohmann/json.hpp"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/capi/boundary.h"
#include "npuref/catalog/common_options.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/plan.h"
#include "npuref/layout/strided.h"

struct npuref_plan {
  npuref::Plan plan;
  std::string description;
};

namespace npuref::capi {
namespace {

// Threads last for one call, and starting and ending one costs about as much
// as moving this.
constexpr size_t kBytesPerThread = 2 << 20;

absl::StatusOr<Plan> MakeStrided(const Conversion::Layouts& layouts,
                                 const Shape& strides, CastOptions options) {
  const Layout& src = layouts.src;
  if (!LayoutInternals::binding(src).format.plain())
    return Invalid("strides need a plain source format, not ",
                   src.storage().format);
  NPUREF_ASSIGN_OR_RETURN(
      const StridedLayout strided,
      StridedLayout::Make(src.type(), src.shape(), strides));
  return strided.PlanTo(layouts.dst, options);
}

absl::Status Create(const char* dtype, const Shape& shape, const char* from,
                    const char* to, const char* text, npuref_plan** out) {
  NPUREF_ASSIGN_OR_RETURN(const DataType type, ParseDataType(dtype));
  NPUREF_ASSIGN_OR_RETURN(
      const JsonField options,
      ParseOptions(text,
                   FormatOptionKeys({"cast", "round", "saturate", "strides"})));
  const Storage storage = ReadStorage(options);
  Conversion conversion = {from, to, storage.origin, storage.options};
  if (const JsonField cast = options["cast"]) conversion.cast = cast.Type();
  const CastOptions cast = ReadCastTo(conversion.cast.value_or(type), options);
  const Shape strides =
      options["strides"] ? options["strides"].List() : Shape();
  NPUREF_RETURN_IF_ERROR(options.status());
  NPUREF_ASSIGN_OR_RETURN(const Conversion::Layouts layouts,
                          conversion.Resolve(type, shape));
  NPUREF_ASSIGN_OR_RETURN(const Plan plan,
                          options["strides"]
                              ? MakeStrided(layouts, strides, cast)
                              : Plan::Make(layouts.src, layouts.dst, cast));
  *out = new npuref_plan{plan, JsonText({{"src", ToJson(layouts.src)},
                                         {"dst", ToJson(layouts.dst)},
                                         {"steps", plan.Explain()}})};
  return absl::OkStatus();
}

absl::Status Run(const Plan& plan, const void* src, size_t src_bytes, void* dst,
                 size_t dst_bytes, int threads) {
  NPUREF_RETURN_IF_ERROR(CheckThreads(threads));
  NPUREF_ASSIGN_OR_RETURN(const Bytes in, BytesAt(src, src_bytes));
  NPUREF_RETURN_IF_ERROR(BytesAt(dst, dst_bytes).status());
  const MutableBytes out(static_cast<std::byte*>(dst), dst_bytes);
  const size_t useful = dst_bytes / kBytesPerThread;
  if (useful <= 1) return plan.Run(in, out);
  ThreadPool pool(static_cast<int>(
      std::min<size_t>(ThreadPool(threads).threads(), useful)));
  return plan.Run(in, out, &pool);
}

}  // namespace
}  // namespace npuref::capi

namespace capi = npuref::capi;

npuref_status npuref_plan_create(const char* dtype, const int64_t* shape,
                                 size_t rank, const char* from, const char* to,
                                 const char* options, npuref_plan** plan) {
  return capi::Guarded(
      {{"dtype", dtype}, {"from", from}, {"to", to}, {"plan", plan}}, [&] {
        const auto extents = capi::ShapeOf(shape, rank);
        return extents.ok()
                   ? capi::Create(dtype, *extents, from, to, options, plan)
                   : extents.status();
      });
}

size_t npuref_plan_src_bytes(const npuref_plan* plan) {
  return plan == nullptr ? 0 : plan->plan.src_bytes();
}

size_t npuref_plan_dst_bytes(const npuref_plan* plan) {
  return plan == nullptr ? 0 : plan->plan.dst_bytes();
}

npuref_status npuref_plan_run(const npuref_plan* plan, const void* src,
                              size_t src_bytes, void* dst, size_t dst_bytes,
                              int threads) {
  return capi::Guarded({{"plan", plan}}, [&] {
    return capi::Run(plan->plan, src, src_bytes, dst, dst_bytes, threads);
  });
}

const char* npuref_plan_describe(const npuref_plan* plan) {
  return plan == nullptr ? nullptr : plan->description.c_str();
}

void npuref_plan_destroy(npuref_plan* plan) { delete plan; }
