#include "npuref/testing/kernel_search.h"

#include <algorithm>
#include <set>
#include <utility>

#include "npuref/base/status.h"
#include "npuref/testing/kernel_unit.h"

namespace npuref {
namespace {

class KernelSearch {
 public:
  KernelSearch(const SizedCase& sized, const KernelFunction& kernel,
               const KernelOptions& options, ThreadPool* pool)
      : sized_(sized),
        axes_(sized.axes()),
        options_(options),
        trial_{.kernel = kernel, .pool = pool} {}

  absl::StatusOr<KernelFindings> Run() {
    NPUREF_RETURN_IF_ERROR(Search());
    if (found_.smallest) {
      NPUREF_RETURN_IF_ERROR(Shrink());
      NPUREF_RETURN_IF_ERROR(TryNeighbours());
      NPUREF_RETURN_IF_ERROR(FindCause());
    }
    return std::move(found_);
  }

 private:
  static constexpr int64_t kMostLaterRuns = 250;
  // Each costs the whole timeout.
  static constexpr int64_t kMostHangs = 8;

  absl::StatusOr<Attempt> RunCase(const KernelTrial& trial, const Sizes& sizes,
                                  Values values, Json spec) {
    NPUREF_ASSIGN_OR_RETURN(TrialResult result,
                            trial.Run(spec, sized_.Named(sizes)));
    if (result.kind != TrialResult::kSkipped) ++found_.all_runs;
    if (result.kind == TrialResult::kHung) ++hangs_;
    if (options_.progress)
      options_.progress(found_.all_runs,
                        std::max(options_.runs, found_.all_runs + 1));
    return Attempt{.sizes = sizes,
                   .values = values,
                   .spec = std::move(spec),
                   .result = std::move(result)};
  }

  // Some types have no exact sums at some sizes.
  absl::StatusOr<Attempt> Try(const Sizes& sizes, Values values) {
    const uint64_t seed =
        options_.seed + static_cast<uint64_t>(found_.all_runs);
    NPUREF_ASSIGN_OR_RETURN(
        Attempt attempt,
        RunCase(trial_, sizes, values, sized_.At(sizes, values, seed)));
    if (attempt.result.kind == TrialResult::kSkipped &&
        values == Values::kExactSums)
      return Try(sizes, Values::kOrdinary);
    return attempt;
  }

  absl::StatusOr<Attempt> Repeat(const Attempt& attempt) {
    return RunCase(trial_, attempt.sizes, attempt.values, attempt.spec);
  }

  absl::Status Search() {
    constexpr int64_t kRunsPerRepeat = 50;
    constexpr int64_t kLeastRunsForProbes = 100;
    const int64_t repeats =
        options_.runs < 4 ? 0 : CeilDiv(options_.runs, kRunsPerRepeat);
    const bool probes =
        sized_.is_plain_matmul() && options_.runs >= kLeastRunsForProbes;
    std::string refusal;
    for (const PlannedRun& run : PlanRuns(
             sized_, options_.runs - repeats - (probes ? kUnitProbeRuns : 0),
             options_.seed)) {
      NPUREF_ASSIGN_OR_RETURN(Attempt attempt, Try(run.sizes, run.values));
      if (attempt.result.kind == TrialResult::kSkipped) {
        refusal = attempt.result.message;
        continue;
      }
      if (Record(std::move(attempt))) return absl::OkStatus();
    }
    if (found_.searched.empty())
      return Invalid("no size that was tried gives a case that can be judged: ",
                     refusal);
    // The last runs are the largest with ordinary values, where the order of a
    // sum shows.
    const int64_t searched = std::ssize(found_.searched);
    for (int64_t i = 0; i < repeats; ++i) {
      const Attempt first = found_.searched[searched - 1 - i % searched];
      NPUREF_ASSIGN_OR_RETURN(Attempt again, Repeat(first));
      found_.is_repeatable = found_.is_repeatable.value_or(true) &&
                             again.result.checksum == first.result.checksum;
      if (Record(std::move(again))) return absl::OkStatus();
    }
    if (!probes || found_.is_repeatable == false) return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(found_.units,
                            FindKernelsUnits(sized_, trial_, found_.all_runs));
    return absl::OkStatus();
  }

  // Returns whether it is a failure.
  bool Record(Attempt attempt) {
    if (attempt.result.IsFailure()) found_.smallest = attempt;
    found_.searched.push_back(std::move(attempt));
    return found_.smallest.has_value();
  }

  bool MayRunMore() const {
    return found_.all_runs < std::ssize(found_.searched) + kMostLaterRuns &&
           hangs_ < kMostHangs;
  }

  // Whether the kernel fails at these sizes as it did first. Another kind of
  // failure would lead the shrinking astray.
  absl::StatusOr<std::optional<Attempt>> FailureAt(const Sizes& sizes) {
    // With few outputs, small whole numbers may be right by chance.
    constexpr double kLittleWork = 4096;
    const auto known = std::ranges::find(tried_, sizes, &Attempt::sizes);
    Attempt attempt;
    if (known != tried_.end()) {
      attempt = *known;
    } else {
      if (!MayRunMore()) return std::nullopt;
      NPUREF_ASSIGN_OR_RETURN(attempt,
                              Try(sizes, found_.searched.back().values));
      const bool wants_wrong =
          found_.smallest->result.kind == TrialResult::kWrong;
      if (wants_wrong && attempt.result.kind == TrialResult::kPassed &&
          WorkOf(sizes) <= kLittleWork) {
        NPUREF_ASSIGN_OR_RETURN(attempt, Try(sizes, Values::kOrdinary));
      }
      tried_.push_back(attempt);
    }
    if (attempt.result.kind != found_.smallest->result.kind)
      return std::nullopt;
    return attempt;
  }

  // Tries the edges of tiles from below, and then steps down.
  absl::Status ShrinkAxis(int axis) {
    for (int64_t power = 1; power < found_.smallest->sizes[axis]; power *= 2) {
      for (const int64_t size : {power, power + 1}) {
        Sizes sizes = found_.smallest->sizes;
        sizes[axis] = axes_[axis].AtLeast(size);
        if (sizes[axis] >= found_.smallest->sizes[axis]) continue;
        NPUREF_ASSIGN_OR_RETURN(std::optional<Attempt> failure,
                                FailureAt(sizes));
        if (failure) found_.smallest = std::move(failure);
      }
    }
    // A fault may need an odd size, or a ragged tile. So the steps down are
    // whole tiles first, and then ever finer.
    for (const int64_t step : {64, 16, 2, 1})
      NPUREF_RETURN_IF_ERROR(StepDown(axis, step));
    return absl::OkStatus();
  }

  // If one step down fails too, this bisects for the most steps that do.
  absl::Status StepDown(int axis, int64_t step) {
    const SizeAxis& of = axes_[axis];
    const Sizes start = found_.smallest->sizes;
    int64_t failing = 0;
    int64_t passing = CeilDiv(start[axis], step);
    while (failing + 1 < passing) {
      const int64_t steps = failing == 0 ? 1 : (failing + passing) / 2;
      Sizes sizes = start;
      sizes[axis] = of.Below(start[axis] - steps * step + 1);
      std::optional<Attempt> failure;
      if (sizes[axis] > 0) {
        NPUREF_ASSIGN_OR_RETURN(failure, FailureAt(sizes));
      }
      (failure ? failing : passing) = steps;
      if (failure) found_.smallest = std::move(failure);
    }
    return absl::OkStatus();
  }

  absl::Status Shrink() {
    tried_.push_back(*found_.smallest);
    for (Sizes before; before != found_.smallest->sizes;) {
      before = found_.smallest->sizes;
      for (int axis = 0; axis < before.size(); ++axis)
        NPUREF_RETURN_IF_ERROR(ShrinkAxis(axis));
    }
    if (found_.smallest->result.kind == TrialResult::kHung)
      return absl::OkStatus();
    NPUREF_ASSIGN_OR_RETURN(const Attempt again, Repeat(*found_.smallest));
    found_.is_repeatable = found_.is_repeatable.value_or(true) &&
                           again.result.kind == found_.smallest->result.kind;
    return absl::OkStatus();
  }

  absl::Status TryNeighbours() {
    const Sizes smallest = found_.smallest->sizes;
    for (int axis = 0; axis < smallest.size(); ++axis) {
      const SizeAxis& of = axes_[axis];
      const int64_t next = smallest[axis] + 1;
      const bool is_count = of.kind == SizeAxis::kCount;
      Sizes sizes = smallest;
      for (const int64_t size : {next, RoundUp(next, is_count ? 1 : 16),
                                 RoundUp(next, is_count ? 1 : 64)}) {
        sizes[axis] = of.AtLeast(size);
        NPUREF_RETURN_IF_ERROR(FailureAt(sizes).status());
      }
      std::set<int64_t> passing;
      std::set<int64_t> failing;
      for (const Attempt& attempt : tried_) {
        sizes[axis] = attempt.sizes[axis];
        if (attempt.sizes != sizes ||
            attempt.result.kind == TrialResult::kSkipped)
          continue;
        (attempt.result.IsFailure() ? failing : passing).insert(sizes[axis]);
      }
      if (!passing.empty())
        found_.nearby.push_back({.axis = of.name,
                                 .passing = {passing.begin(), passing.end()},
                                 .failing = {failing.begin(), failing.end()}});
    }
    return absl::OkStatus();
  }

  // A fit needs more outputs than the smallest case has. These sizes have more,
  // and are as like it as they can be.
  std::vector<Sizes> SizesToDiagnose() const {
    const Sizes smallest = found_.smallest->sizes;
    const int64_t tile = axes_.size() > 5 ? 16 : 64;
    std::vector<Sizes> all;
    const auto add = [&](const auto& size_of) {
      Sizes sizes = smallest;
      for (int axis = 0; axis < sizes.size(); ++axis) {
        if (axes_[axis].kind == SizeAxis::kTiled)
          sizes[axis] = axes_[axis].AtLeast(size_of(axis, sizes[axis]));
      }
      if (std::ranges::count(all, sizes) == 0) all.push_back(sizes);
    };
    // An axis that matters had a passing size near by.
    const auto matters = [&](int axis) {
      return std::ranges::count(found_.nearby, axes_[axis].name,
                                &NearbySizes::axis) > 0;
    };
    add([&](int axis, int64_t size) {
      return matters(axis) ? size : std::max(size, tile);
    });
    add([&](int axis, int64_t size) {
      return matters(axis) && size >= tile / 4 ? size : size + tile;
    });
    add([&](int, int64_t size) { return size + tile; });
    for (int kept = 0; kept < smallest.size(); ++kept)
      add([&](int axis, int64_t size) {
        return axis == kept || size >= tile ? size : size + tile;
      });
    for (const Sizes& sizes : {found_.searched.back().sizes, smallest}) {
      if (std::ranges::count(all, sizes) == 0) all.push_back(sizes);
    }
    return all;
  }

  // A sum that starts from the output's prefill looks unwritten, or has no
  // cause. It passes on a cleared output.
  absl::Status BlamePrefill(Attempt& attempt) {
    Comparison& comparison = *attempt.result.comparison;
    if (!sized_.is_product() ||
        (comparison.cause && comparison.cause->name != "unwritten" &&
         comparison.cause->name != "padding-read"))
      return absl::OkStatus();
    KernelTrial cleared = trial_;
    cleared.clears_outputs = true;
    NPUREF_ASSIGN_OR_RETURN(
        const Attempt again,
        RunCase(cleared, attempt.sizes, attempt.values, attempt.spec));
    if (again.result.kind != TrialResult::kPassed ||
        found_.is_repeatable == false)
      return absl::OkStatus();
    comparison.cause = {.name = "accumulator",
                        .explanation =
                            "the sums start from what the output's buffer "
                            "held: it passes if that is cleared first",
                        .share = 1,
                        .detail = R"({"how":"stale"})"};
    return absl::OkStatus();
  }

  absl::Status FindCause() {
    found_.diagnosed = found_.smallest;
    if (found_.smallest->result.kind != TrialResult::kWrong)
      return absl::OkStatus();
    for (const Sizes& sizes : SizesToDiagnose()) {
      NPUREF_ASSIGN_OR_RETURN(Attempt attempt, Try(sizes, Values::kOrdinary));
      if (attempt.result.kind != TrialResult::kWrong) continue;
      NPUREF_RETURN_IF_ERROR(BlamePrefill(attempt));
      if (const Comparison& first = *attempt.result.comparison;
          !first.cause && !first.follow_up.empty()) {
        NPUREF_ASSIGN_OR_RETURN(const JsonField tracers,
                                JsonField::Parse(first.follow_up));
        NPUREF_ASSIGN_OR_RETURN(
            attempt,
            RunCase(trial_, sizes, Values::kOrdinary, tracers.value()));
      }
      if (!attempt.result.comparison || !attempt.result.comparison->cause)
        continue;
      found_.diagnosed = std::move(attempt);
      break;
    }
    return absl::OkStatus();
  }

  const SizedCase& sized_;
  const std::vector<SizeAxis>& axes_;
  const KernelOptions& options_;
  const KernelTrial trial_;
  KernelFindings found_;
  // Since the first failure.
  std::vector<Attempt> tried_;
  int64_t hangs_ = 0;
};

}  // namespace

absl::StatusOr<KernelFindings> SearchKernel(const SizedCase& sized,
                                            const KernelFunction& kernel,
                                            const KernelOptions& options,
                                            ThreadPool* pool) {
  return KernelSearch(sized, kernel, options, pool).Run();
}

}  // namespace npuref
