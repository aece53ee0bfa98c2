#include "npuref/layout/program.h"

#include <algorithm>
#include <string_view>

#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/boxes.h"
#include "npuref/layout/padding.h"
#include "npuref/layout/schedule.h"
#include "npuref/layout/views.h"

namespace npuref {
namespace {

// Waking a thread costs about as much as moving this many tiles.
constexpr int64_t kTilesPerWakeUp = 16;
// A job can be stopped after about this many, which is a tenth of a second.
constexpr int64_t kTilesPerStretch = 4096;

Program Scheduled(const std::vector<Box>& boxes, const Cast& cast) {
  Program program = {cast};
  program.steps.reserve(boxes.size());
  for (const Box& box : boxes) program.steps.push_back(Schedule(box, cast));
  return program;
}

std::string Amount(int64_t bits) {
  return absl::StrCat(bits / 8, bits % 8 == 0 ? "" : ".5");
}

std::string LoopText(const Step& step, const Loop& loop) {
  const std::string src =
      step.kernel == Kernel::kZero ? "" : Amount(loop.src) + " -> ";
  return absl::StrCat(" ", loop.extent, " (", src, Amount(loop.dst), ")");
}

std::string StepText(const Step& step) {
  constexpr std::string_view kKernels[] = {"zero", "copy", "transpose",
                                           "gather"};
  std::string text = absl::StrCat(kKernels[static_cast<int>(step.kernel)], " ",
                                  Amount(step.dst_bits), "-byte elements");
  if (step.kernel != Kernel::kZero)
    absl::StrAppend(&text, " from ", Amount(step.src_offset));
  absl::StrAppend(&text, " at ", Amount(step.dst_offset));
  if (step.pad != 0)
    absl::StrAppend(&text, ", ", step.pad, " zeros after each run");
  if (step.clear != 0)
    absl::StrAppend(&text, ", into zeroed slabs of ", Amount(step.clear));
  absl::StrAppend(&text, step.diagonal ? ", as diagonals" : "",
                  step.staged ? ", staged" : "",
                  step.stream ? ", streamed" : "");
  if (step.lookahead != 0)
    absl::StrAppend(&text, ", fetched ", Amount(step.lookahead), " ahead");
  text += "\n    tile:";
  for (int i = 0; i < kTileLoops; ++i) {
    if (i == 0 || step.tile[i].extent > 1) text += LoopText(step, step.tile[i]);
  }
  if (!step.walks.empty()) text += "\n    walk:";
  for (const Step::Walk& walk : step.walks) text += LoopText(step, walk.loop);
  return text;
}

}  // namespace

absl::StatusOr<Program> Program::Make(const Layout& src, const Layout& dst,
                                      CastOptions options, bool pad) {
  if (src.shape() != dst.shape()) {
    return Invalid("shapes ", ToString(src.shape()), " and ",
                   ToString(dst.shape()), " differ");
  }
  const Cast cast = {src.type(), dst.type(), options};
  for (const DataType type : {cast.from, cast.to}) {
    if (cast.from != cast.to && Info(type).kind == TypeKind::kOpaque) {
      return Invalid("cannot cast ", Name(cast.from), " to ", Name(cast.to),
                     ": ", Name(type), " is only moved");
    }
  }
  std::vector<Box> boxes;
  boxes.reserve(4);
  NPUREF_RETURN_IF_ERROR(FindBoxes(src, dst, boxes));
  if (pad && IsWholeTensor(dst)) {
    // A padded run is cast with its zeros, and in some types a zero byte is
    // another number.
    const auto is_biased = [](DataType type) {
      return type == DataType::kFloat8E8M0 || type == DataType::kUint4B8;
    };
    const bool keeps_zero =
        cast.IsMove() || (!is_biased(cast.from) && !is_biased(cast.to));
    AddPadding(dst, keeps_zero, boxes);
  }
  return Scheduled(boxes, cast);
}

Program Program::Padding(const Layout& dst) {
  std::vector<Box> boxes;
  AddPadding(dst, false, boxes);
  return Scheduled(boxes, {dst.type(), dst.type()});
}

void Program::Run(Bytes src, std::byte* dst, ThreadPool* pool) const {
  for (const Step& step : steps) {
    const int64_t tasks = step.TaskCount();
    // Several parts a thread even out their speeds.
    const int64_t most = pool != nullptr && step.parallel
                             ? std::min<int64_t>(tasks, 4 * pool->threads())
                             : 1;
    const int64_t parts = std::clamp<int64_t>(
        tasks * step.tiles_per_task / kTilesPerWakeUp, 1, most);
    ParallelFor(pool, parts, [&](int64_t part, int /*worker*/) {
      StepScratch scratch;
      const int64_t end = tasks * (part + 1) / parts;
      const int64_t stretch =
          CeilDiv(kTilesPerStretch, std::max<int64_t>(step.tiles_per_task, 1));
      for (int64_t task = tasks * part / parts; task < end; task += stretch) {
        LeaveIfStopped();
        RunStep(step, cast, task, std::min(end, task + stretch), src, dst,
                scratch);
      }
    });
  }
}

std::string Program::Explain() const {
  std::string text;
  if (!cast.IsMove()) {
    text = absl::StrCat("cast ", Name(cast.from), " to ", Name(cast.to), ", ",
                        Name(cast.options.rounding),
                        cast.options.saturate ? ", saturating\n" : "\n");
  }
  absl::StrAppend(&text, steps.size(), steps.size() == 1 ? " step" : " steps",
                  "; loops are extent (source -> destination stride in bytes), "
                  "innermost first\n");
  for (const Step& step : steps)
    absl::StrAppend(&text, "  ", StepText(step), "\n");
  return text;
}

}  // namespace npuref
