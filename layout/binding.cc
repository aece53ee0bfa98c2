#include "npuref/layout/binding.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "absl/strings/match.h"
#include "npuref/base/status.h"

namespace npuref {
namespace {

// The axes that a short shape has by default, by its rank from 1.
struct ShortShapes {
  std::string_view origin;
  std::string_view by_rank[4];
};
constexpr ShortShapes kShortShapes[] = {{"NCHW", {"C", "CH", "CHW"}},
                                        {"NHWC", {"C", "HW", "HWC"}},
                                        {"HWCN", {"C", "CN", "WCN"}},
                                        {"CHWN", {"C", "WN", "HWN"}},
                                        {"NCDHW", {"C", "HW", "DHW", "CDHW"}},
                                        {"NDHWC", {"C", "WC", "HWC", "DHWC"}},
                                        {"DHWCN", {"C", "CN", "WCN", "HWCN"}}};

std::string MatrixLetters(const Formula& formula, int rank) {
  std::string letters(rank, '.');
  if (rank >= 1) letters[rank - 1] = 'C';
  if (rank >= 2 && formula.Uses('R')) letters[rank - 2] = 'R';
  return letters;
}

absl::StatusOr<std::string> NamedLetters(std::string_view order, size_t rank,
                                         std::string_view reshape_type) {
  if (rank > order.size())
    return Invalid(order, " has only ", order.size(), " axes");
  if (!reshape_type.empty()) {
    size_t next = 0;
    for (const char letter : reshape_type) {
      next = order.find(letter, next);
      if (next++ == std::string_view::npos) {
        return Invalid("reshape_type ", Quoted(reshape_type),
                       " must name axes of ", order, ", in that order");
      }
    }
    if (reshape_type.size() != rank) {
      return Invalid("reshape_type ", Quoted(reshape_type), " must name ", rank,
                     " axes");
    }
    return std::string(reshape_type);
  }
  if (rank == 0 || rank == order.size())
    return std::string(order.substr(0, rank));
  for (const ShortShapes& defaults : kShortShapes) {
    if (defaults.origin == order)
      return std::string(defaults.by_rank[rank - 1]);
  }
  return Invalid("a shape shorter than ", order, " needs a reshape_type");
}

absl::StatusOr<std::string> Letters(const Format& format, const Format& origin,
                                    int rank) {
  const Formula& formula = format.formula();
  if (formula.matrix) return MatrixLetters(formula, rank);
  const bool has_depth = formula.Uses('D');
  std::string_view order = origin.name();
  if (origin.nd()) {
    order = has_depth ? "NCDHW" : "NCHW";
    if (format.plain()) order = format.name();
    if (rank == 2 && format.name() == "FRACTAL_Z" &&
        format.options().reshape_type.empty()) {
      return "CN";
    }
  }
  if (absl::StrContains(order, 'D') != has_depth) {
    return Invalid("it is for ", has_depth ? 5 : 4,
                   "-D tensors, and the origin format ", order, " is not");
  }
  return NamedLetters(order, rank, format.options().reshape_type);
}

class SizeRules {
 public:
  SizeRules(const Shape& shape, Binding& binding)
      : shape_(shape),
        letters_(binding.letters),
        options_(binding.format.options()),
        sizes_(binding.sizes) {}

  absl::Status Groups(int64_t groups) {
    if (Extent('N') % groups != 0) {
      return Invalid("groups ", groups, " does not divide N = ", Extent('N'));
    }
    const int64_t outputs = std::max<int64_t>(Extent('N') / groups, 1);
    // The fewest groups that fill whole tiles in both directions.
    const int64_t c0 = sizes_[Size::kC0];
    const int64_t filling = std::lcm(c0 / std::gcd(Extent('C'), c0),
                                     kTileRows / std::gcd(outputs, kTileRows));
    sizes_[Size::kGroupOutputs] = outputs;
    sizes_[Size::kGroupsPerFilter] = std::min(groups, filling);
    return absl::OkStatus();
  }

  absl::Status Lstm() {
    const int64_t hidden = Extent('N') / 4;
    if (Extent('N') % 4 != 0 || hidden == 0 || Extent('C') <= hidden) {
      return Invalid(
          "N must be 4 * hidden_size and C must be input_size + hidden_size");
    }
    const int64_t input = Extent('C') - hidden;
    if (options_.hidden_size.value_or(hidden) != hidden ||
        options_.input_size.value_or(input) != input) {
      return Invalid("the shape means input_size ", input, " and hidden_size ",
                     hidden);
    }
    sizes_[Size::kInputSize] = input;
    sizes_[Size::kHiddenSize] = hidden;
    return absl::OkStatus();
  }

  absl::Status Gates() {
    if (!options_.hidden_size) return Invalid("it needs a hidden_size");
    const int64_t hidden = sizes_[Size::kHiddenSize] = *options_.hidden_size;
    if (Extent('C') % hidden == 0) return absl::OkStatus();
    return Invalid("hidden_size ", hidden, " does not divide the last axis, ",
                   Extent('C'));
  }

  absl::Status RowParts() {
    const int64_t rows = Extent('R');
    const int64_t hidden = sizes_[Size::kHiddenSize];
    const int64_t input = options_.input_size.value_or(0);
    if (rows != hidden &&
        (input == 0 || (rows != input && rows != input + hidden))) {
      return Invalid("its ", rows, " rows are not input_size (",
                     input == 0 ? "not given" : absl::StrCat(input),
                     "), hidden_size (", hidden, ") or their sum");
    }
    sizes_[Size::kInputSize] = rows == hidden ? hidden : input;
    return absl::OkStatus();
  }

 private:
  int64_t Extent(char letter) const {
    const size_t axis = letters_.find(letter);
    return axis == std::string::npos ? 1 : shape_[static_cast<int>(axis)];
  }

  const Shape& shape_;
  const std::string& letters_;
  const FormatOptions& options_;
  Sizes& sizes_;
};

absl::Status SetSizes(DataType type, const Shape& shape, Binding& binding) {
  const Format& format = binding.format;
  const FormatOptions& options = format.options();
  const int fixed_c0 = format.entry().fixed_c0;
  binding.sizes[Size::kC0] =
      options.c0.value_or(fixed_c0 != 0 ? fixed_c0 : DefaultC0(type));
  binding.sizes[Size::kH0] = options.h0.value_or(binding.sizes[Size::kC0]);
  SizeRules rules(shape, binding);
  if (options.groups > 1) return rules.Groups(*options.groups);
  if (format.entry().family != Family::kRecurrent) return absl::OkStatus();
  if (!format.formula().matrix) return rules.Lstm();
  NPUREF_RETURN_IF_ERROR(rules.Gates());
  return format.formula().Uses('R') ? rules.RowParts() : absl::OkStatus();
}

}  // namespace

absl::Status Binding::Make(DataType type, const Shape& shape,
                           const Format& format, const Format& origin,
                           Binding& binding) {
  binding.format = format;
  binding.origin = origin;
  NPUREF_ASSIGN_OR_RETURN(binding.letters,
                          Letters(format, origin, shape.size()));
  NPUREF_RETURN_IF_ERROR(SetSizes(type, shape, binding));
  NPUREF_RETURN_IF_ERROR(binding.map.Bind(format.formula(), shape,
                                          binding.letters, binding.sizes));
  // A tensor in its own order keeps its shape, however short.
  if (format.plain() &&
      (format.nd() || origin.nd() || format.name() == origin.name())) {
    binding.map.storage_shape = shape;
  }
  return absl::OkStatus();
}

}  // namespace npuref
