#include "npuref/verdict/judge.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <deque>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/data_type.h"
#include "npuref/base/float_mode.h"
#include "npuref/base/job.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/views.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/verdict/element.h"
#include "npuref/verdict/identify.h"
#include "npuref/verdict/metrics.h"
#include "npuref/verdict/reference.h"
#include "npuref/verdict/vendor_rules.h"

namespace npuref {
namespace {

constexpr size_t kListed = 10;

bool SameElement(DataType type, Bytes a, Bytes b, int64_t index) {
  if (Bits(type) == 4)
    return ((a[index / 2] ^ b[index / 2]) >> (index % 2 * 4) &
            std::byte{0xF}) == std::byte{0};
  const int size = Bits(type) / 8;
  // Most differ in their first byte, if at all.
  return a[index * size] == b[index * size] &&
         std::memcmp(&a[index * size], &b[index * size], size) == 0;
}

// A chunk of several plain tensors of one shape, as numbers.
using Chunk = std::array<std::array<double, kNumberChunk>, 4>;

// Calls visit(index, chunk, i) for each element at which the first two differ
// or, with `all`, for each element. Any NaN matches any other.
template <typename Visit>
void ForEachDifference(std::span<const TensorView> sides, bool all,
                       Visit visit) {
  const DataType type = sides[0].type;
  const int64_t count = ElementCount(sides[0].shape);
  const Bytes a = sides[0].bytes();
  const Bytes b = sides[1].bytes();
  const auto same_bytes = [&](int64_t first, int64_t size) {
    const int64_t offset = ByteSize(type, first);
    return std::memcmp(&a[offset], &b[offset], ByteSize(type, size)) == 0;
  };
  // A correct device mostly has the golden's bits, in runs of this length too.
  constexpr int64_t kGroup = 32;
  Chunk chunk;
  for (int64_t first = 0; first < count; first += kNumberChunk) {
    const int64_t size = std::min(kNumberChunk, count - first);
    if (!all && same_bytes(first, size)) continue;
    LeaveIfStopped();
    for (size_t side = 0; side < sides.size(); ++side)
      ElementNumbers(sides[side].type, sides[side].bytes(), first, size,
                     chunk[side].data());
    for (int64_t group = 0; group < size; group += kGroup) {
      const int64_t end = std::min(group + kGroup, size);
      if (!all && same_bytes(first + group, end - group)) continue;
      for (int64_t i = group; i < end; ++i) {
        const double g = chunk[0][i];
        const double x = chunk[1][i];
        const bool differs = g == x ? !SameElement(type, a, b, first + i)
                                    : !(std::isnan(g) && std::isnan(x));
        if (all || differs) visit(first + i, chunk, i);
      }
    }
  }
}

// The tensor itself if it is row-major already.
absl::StatusOr<SharedTensor> PlainView(const TensorRef& tensor,
                                       ThreadPool* pool) {
  const Layout& layout = tensor.layout;
  if (IsRowMajor(layout)) {
    NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                            Layout::Make(layout.type(), layout.shape()));
    return SharedTensor{.ref = {.layout = plain, .bytes = tensor.bytes}};
  }
  NPUREF_ASSIGN_OR_RETURN(Tensor copy, ToPlain(tensor, layout.type(), pool));
  return SharedTensor::Of(std::move(copy));
}

class Judging {
 public:
  Judging(const Expectation& expectation, Findings& findings, ThreadPool* pool)
      : expectation_(expectation),
        rule_(expectation.rule),
        type_(expectation.golden.layout.type()),
        findings_(findings),
        result_(findings.comparison),
        pool_(pool) {}

  absl::Status Run() {
    sides_ = {findings_.want->ref.stored(), findings_.got->ref.stored()};
    if (rule_.IsVendors()) {
      NPUREF_RETURN_IF_ERROR(TallyForVendor());
    } else if (rule_.NeedsComputation()) {
      NPUREF_RETURN_IF_ERROR(Derive());
    }
    findings_.failed.resize(result_.elements);
    ForEachDifference(sides_, false,
                      [&](int64_t index, const Chunk& chunk, int64_t i) {
                        Count(index, chunk, i);
                      });
    const double allowed =
        rule_.Share() * static_cast<double>(result_.elements);
    const int64_t outside = rule_.kind == Rule::kTwoCounts
                                ? std::min(absolute_count_, relative_count_)
                                : result_.mismatches;
    result_.passed = !vetoed_ && result_.special_mismatches == 0 &&
                     static_cast<double>(outside) <= allowed;
    if (residual_ != nullptr) ReportResidual();
    if (tally_) ReportVendor();
    return absl::OkStatus();
  }

 private:
  // Computes what the rule compares with, besides the golden.
  absl::Status Derive() {
    const Contraction& products = *expectation_.derivation->products;
    if (rule_.kind == Rule::kRatio) {
      NPUREF_RETURN_IF_ERROR(AddSide(ExactResult(products, pool_)));
      NPUREF_RETURN_IF_ERROR(AddSide(Fp32Result(products, pool_)));
      MeasureRatios();
    } else if (rule_.kind != Rule::kResidual) {
      const OutputBounds::Kind kind = rule_.kind == Rule::kBound
                                          ? OutputBounds::kWorstCase
                                          : OutputBounds::kLikely;
      NPUREF_ASSIGN_OR_RETURN(OutputBounds bounds,
                              OutputBounds::Of(products, kind, pool_));
      NPUREF_RETURN_IF_ERROR(AddSide(std::move(bounds.low)));
      NPUREF_RETURN_IF_ERROR(AddSide(std::move(bounds.high)));
    } else if (expectation_.residual != nullptr) {
      residual_ = expectation_.residual;
    } else if (products.MayRound()) {
      NPUREF_ASSIGN_OR_RETURN(own_residual_,
                              JudgeResidual(products, findings_.got->ref,
                                            /*truth=*/nullptr, pool_));
      residual_ = &own_residual_;
    }
    return absl::OkStatus();
  }

  absl::Status AddSide(absl::StatusOr<Tensor> side) {
    NPUREF_RETURN_IF_ERROR(side.status());
    sides_.push_back(parts_.emplace_back(*std::move(side)).ref().stored());
    return absl::OkStatus();
  }

  // CANN's standards want a golden of higher precision than the output. TTK
  // takes the one that it is given, but for bytes.
  absl::Status TallyForVendor() {
    const Derivation* derivation = expectation_.derivation;
    if (rule_.MeasuresTrueError() && derivation != nullptr &&
        derivation->SumsFloats()) {
      NPUREF_RETURN_IF_ERROR(
          AddSide(FullPrecisionResult(*derivation->products, pool_)));
    } else if (rule_.kind != Rule::kTtkRequant &&
               expectation_.uncast_golden != nullptr) {
      NPUREF_RETURN_IF_ERROR(AddSide(
          ToPlain(*expectation_.uncast_golden, DataType::kFloat64, pool_)));
    }
    if (rule_.kind == Rule::kCannRatio) {
      NPUREF_ASSIGN_OR_RETURN(
          const Contraction reference,
          npuref::Within("the rule's reference",
                         ByNamedUnit(*derivation->products, rule_.reference)));
      NPUREF_RETURN_IF_ERROR(AddSide(ResultOf(reference, pool_)));
    }
    tally_.emplace(rule_, type_);
    ForEachDifference(sides_, true,
                      [&](int64_t, const Chunk& chunk, int64_t i) {
                        tally_->Add(ForVendor(chunk, i));
                      });
    return absl::OkStatus();
  }

  VendorElement ForVendor(const Chunk& chunk, int64_t i) const {
    return {.actual = chunk[1][i],
            .golden = chunk[sides_.size() > 2 ? 2 : 0][i],
            .reference = sides_.size() > 3 ? chunk[3][i] : 0};
  }

  void ReportVendor() {
    result_.metrics = tally_->Figures();
    const std::vector<std::string> faults = tally_->Faults();
    result_.passed = faults.empty();
    if (result_.passed) return;
    // With mismatches, the diagnosis says where they lie.
    (result_.mismatches == 0 ? result_.pattern
                             : result_.warnings.emplace_back()) =
        absl::StrJoin(faults, "; ");
    if (result_.differences == 0)
      result_.warnings.emplace_back(
          "the golden itself fails this rule, which measures against a more "
          "precise result");
  }

  // Adds what the tests of the whole residual found. A device that has the
  // golden's own bits needs none of them.
  void ReportResidual() {
    findings_.sensitivity = residual_->sensitivity;
    if (result_.passed && result_.differences > 0 &&
        !residual_->pattern.empty()) {
      result_.passed = false;
      result_.pattern = residual_->pattern;
    }
    if (residual_->unjudged > 0) {
      result_.warnings.push_back(
          absl::StrCat(residual_->unjudged,
                       " elements were not judged, because their sums may "
                       "overflow float32"));
    }
    if (overflowed_ > 0) {
      result_.warnings.push_back(absl::StrCat(
          overflowed_,
          " elements differ from the golden by a NaN or an infinity; they pass "
          "because a correct device may overflow there, or may not"));
    }
  }

  void MeasureRatios() {
    double largest[2] = {};
    double squares[2] = {};
    ForEachDifference(
        sides_, true, [&](int64_t, const Chunk& chunk, int64_t i) {
          const double errors[] = {std::fabs(chunk[1][i] - chunk[2][i]),
                                   std::fabs(chunk[3][i] - chunk[2][i])};
          for (int side = 0; side < 2 && std::isfinite(errors[0] + errors[1]);
               ++side) {
            largest[side] = std::max(largest[side], errors[side]);
            squares[side] += errors[side] * errors[side];
          }
        });
    const auto ratio = [](double error, double own) {
      return error == 0 ? 0 : error / own;
    };
    result_.metrics = {
        {"max_error_ratio", ratio(largest[0], largest[1])},
        {"rms_error_ratio", std::sqrt(ratio(squares[0], squares[1]))}};
    ratio_limit_ = rule_.numbers[0] * largest[1];
    vetoed_ = result_.metrics[1].second > rule_.numbers[0];
  }

  bool Within(int64_t index, const Chunk& chunk, int64_t i) {
    const double g = chunk[0][i];
    const double x = chunk[1][i];
    if (tally_) return tally_->Accepts(ForVendor(chunk, i));
    switch (rule_.kind) {
      case Rule::kExact:
        return expectation_.either_zero && x == 0 && g == 0;
      case Rule::kResidual:
        return residual_ != nullptr && residual_->outside[index] == 0;
      case Rule::kBound:
      case Rule::kStatistical:
        // An end that overflowed to NaN limits nothing.
        return !(x < chunk[2][i] || x > chunk[3][i]);
      case Rule::kRatio:
        return std::fabs(x - chunk[2][i]) <= ratio_limit_;
      case Rule::kTwoCounts:
        absolute_count_ += std::fabs(x - g) > rule_.numbers[0] ? 1 : 0;
        relative_count_ +=
            std::fabs(x - g) / (std::max(std::fabs(x), std::fabs(g)) + 1e-9) >
                    rule_.numbers[0]
                ? 1
                : 0;
        break;
      case Rule::kMsopst:
        vetoed_ |=
            !rule_.Accepts(type_, x, g) && rule_.MsopstError(x, g) >= 0.1F;
        break;
      default:
        break;
    }
    if (IsInteger(type_) && Bits(type_) == 64 && rule_.kind == Rule::kUlp) {
      // Float64 does not hold these.
      const uint64_t gap =
          LittleEndian(sides_[0].bytes().subspan(8 * index, 8)) -
          LittleEndian(sides_[1].bytes().subspan(8 * index, 8));
      return std::fabs(x - g) < 0x1p62 &&
             static_cast<double>(std::min(gap, -gap)) <= rule_.numbers[0];
    }
    return rule_.Accepts(type_, x, g);
  }

  void Count(int64_t index, const Chunk& chunk, int64_t i) {
    ++result_.differences;
    if (std::isfinite(chunk[0][i]) && std::isfinite(chunk[1][i])) {
      result_.largest_error =
          std::max(result_.largest_error, std::fabs(chunk[1][i] - chunk[0][i]));
      if (Within(index, chunk, i)) return;
    } else if (residual_ != nullptr && residual_->outside[index] == 0) {
      // The limit of a sum may reach beyond the range of a type.
      ++overflowed_;
      return;
    } else if (tally_ && tally_->Accepts(ForVendor(chunk, i))) {
      return;
    } else {
      ++result_.special_mismatches;
    }
    ++result_.mismatches;
    findings_.failed[index] = 1;
    if (result_.first.size() < kListed)
      result_.first.push_back(
          findings_.Describe(expectation_.golden.layout, index));
  }

  const Expectation& expectation_;
  const Rule& rule_;
  const DataType type_;
  Findings& findings_;
  Comparison& result_;
  ThreadPool* pool_;
  // The golden, the device's, and what the rule adds.
  std::vector<TensorView> sides_;
  std::deque<Tensor> parts_;
  ResidualFindings own_residual_;
  // Null unless the rule is "residual", and the output may round.
  const ResidualFindings* residual_ = nullptr;
  int64_t overflowed_ = 0;
  // For a vendor's rule.
  std::optional<VendorTally> tally_;
  // The rule fails the tensor, however few the mismatches are.
  bool vetoed_ = false;
  double ratio_limit_ = 0;
  int64_t absolute_count_ = 0;
  int64_t relative_count_ = 0;
};

absl::Status CheckRule(const Expectation& expectation) {
  const Rule& rule = expectation.rule;
  const DataType type = expectation.golden.layout.type();
  const Derivation* derivation = expectation.derivation;
  const bool takes_integers = rule.kind == Rule::kResidual;
  const bool has_products = derivation != nullptr && derivation->products &&
                            (takes_integers || derivation->SumsFloats());
  if (rule.NeedsComputation() && !has_products) {
    return Invalid("rule ", rule.ToString(), " needs the inputs of a product",
                   takes_integers ? "" : " of floats");
  }
  if (rule.kind != Rule::kExact && Info(type).kind == TypeKind::kOpaque)
    return Invalid(Name(type), " can only be compared exactly");
  return absl::OkStatus();
}

absl::Status Identify(const Derivation* derivation, Findings& findings,
                      ThreadPool* pool) {
  Comparison& result = findings.comparison;
  const std::string obstacle = WhyUnitsCannotBeTried(derivation);
  if (obstacle.empty()) {
    NPUREF_ASSIGN_OR_RETURN(
        result.units,
        UnitsThatReproduce(*derivation->products, findings.got->ref, pool));
  } else if (result.differences > 0) {
    result.warnings.push_back("no unit was tried: " + obstacle);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Rule> RuleInForce(const Expectation& expectation) {
  const DataType type = expectation.golden.layout.type();
  if (!expectation.rule.IsVendors() || Info(type).kind == TypeKind::kOpaque)
    return expectation.rule;
  const Derivation* derivation = expectation.derivation;
  const bool may_round = derivation != nullptr && derivation->MayRound();
  return WithFiguresFor({.type = type,
                         .is_hf32 = type == DataType::kFloat32 && may_round &&
                                    NarrowsOperands(*derivation->products),
                         .is_quantised = may_round},
                        expectation.rule);
}

Rule DefaultRule(const Derivation* derivation) {
  const bool is_open = derivation != nullptr && derivation->MayRound() &&
                       !derivation->names_unit;
  return {.kind = is_open ? Rule::kResidual : Rule::kExact};
}

Mismatch Findings::Describe(const Layout& stored, int64_t index) const {
  const DataType type = stored.type();
  const auto shown = [&](const SharedTensor& plain) {
    return absl::StrCat(ElementValue(type, plain.ref.bytes, index), " (",
                        ElementBits(type, plain.ref.bytes, index), ")");
  };
  const Shape coordinate = Unravel(index, stored.shape());
  const int64_t offset = *stored.Offset(coordinate);
  Mismatch mismatch = {coordinate, offset * Bits(type) / 8, shown(*want),
                       shown(*got)};
  const Shape& storage = stored.storage_shape();
  if (!LayoutInternals::binding(stored).format.plain() && storage.size() >= 2)
    mismatch.tile = offset / (storage[storage.size() - 2] * storage.back());
  return mismatch;
}

absl::StatusOr<Findings> Judge(Expectation expectation, Bytes actual,
                               bool with_metrics, ThreadPool* pool) {
  const DefaultFloatMode float_mode;
  NPUREF_ASSIGN_OR_RETURN(expectation.rule, RuleInForce(expectation));
  const TensorRef& golden = expectation.golden;
  const TensorRef device = {golden.layout, actual};
  NPUREF_RETURN_IF_ERROR(golden.Check());
  NPUREF_RETURN_IF_ERROR(device.Check());
  if (!IsWholeTensor(golden.layout))
    return Invalid("a window cannot be compared; copy it first");
  Findings findings = {{.layout = golden.layout.ToString(),
                        .rule = expectation.rule.ToString(),
                        .elements = ElementCount(golden.layout.shape())}};
  Comparison& result = findings.comparison;
  with_metrics |= expectation.rule.kind == Rule::kMetrics;
  NPUREF_RETURN_IF_ERROR(CheckRule(expectation));
  const bool has_figures = with_metrics ||
                           expectation.rule.kind == Rule::kRatio ||
                           expectation.rule.IsVendors();
  if (!has_figures && !expectation.identify &&
      AsText(golden.bytes) == AsText(actual))
    return findings;

  NPUREF_ASSIGN_OR_RETURN(findings.want, PlainView(golden, pool));
  NPUREF_ASSIGN_OR_RETURN(findings.got, PlainView(device, pool));
  NPUREF_RETURN_IF_ERROR(Judging(expectation, findings, pool).Run());
  if (expectation.identify && result.elements > 0)
    NPUREF_RETURN_IF_ERROR(Identify(expectation.derivation, findings, pool));
  if (ElementCount(golden.layout.storage_shape()) > result.elements) {
    const TensorView stored[] = {golden.stored(), device.stored()};
    ForEachDifference(stored, false, [&](int64_t, const Chunk&, int64_t) {
      ++result.padding_mismatches;
    });
    result.padding_mismatches -= result.differences;
  }
  if (with_metrics)
    std::ranges::copy(MetricsOf(findings.want->ref, findings.got->ref),
                      std::back_inserter(result.metrics));
  if (expectation.rule.kind == Rule::kMetrics) {
    for (const std::string& name : OutsideUsualLimits(result.metrics)) {
      result.passed = false;
      result.warnings.push_back(name + " is outside its usual limit");
    }
  }
  return findings;
}

}  // namespace npuref
