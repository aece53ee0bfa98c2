#include "npuref/testing/sized_case.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "npuref/base/status.h"
#include "npuref/catalog/catalog.h"
#include "npuref/golden/cases/alias.h"
#include "npuref/golden/cases/bound_case.h"
#include "npuref/golden/cases/case.h"

namespace npuref {
namespace {

// A case as the catalog has checked it.
struct CheckedSpec {
  Case spec;
  BoundCase bound;
};

absl::StatusOr<CheckedSpec> CheckSpec(Json json) {
  Warnings ignored;
  NPUREF_RETURN_IF_ERROR(ApplyAlias({}, "", json, ignored));
  NPUREF_ASSIGN_OR_RETURN(Case spec,
                          Case::Read(JsonField::Of(std::move(json), ""), ""));
  NPUREF_RETURN_IF_ERROR(CheckKeys(spec));
  NPUREF_RETURN_IF_ERROR(PrepareInputs(spec, ignored));
  NPUREF_ASSIGN_OR_RETURN(BoundCase bound, BoundCase::Of(spec));
  return CheckedSpec{.spec = std::move(spec), .bound = std::move(bound)};
}

// Some shapes are checked only with the inputs at hand. This does not run the
// operator.
absl::Status CheckWithInputs(const Json& json) {
  NPUREF_ASSIGN_OR_RETURN(const CheckedSpec checked, CheckSpec(json));
  if (checked.bound.op == nullptr) return absl::OkStatus();
  std::vector<SharedTensor> inputs;
  for (const CaseTensor& input : checked.spec.inputs) {
    NPUREF_ASSIGN_OR_RETURN(SharedTensor tensor,
                            checked.spec.Input(input, nullptr));
    inputs.push_back(std::move(tensor));
  }
  Json manifest = Json::object();
  return checked.bound.problem->Describe(checked.bound.ByPort(inputs),
                                         manifest);
}

// Leaves only what holds at any size. Given values become random, but for the
// packed scales of a MatMul, which would be random bits.
absl::StatusOr<Json> WithoutSizes(std::string_view text,
                                  const std::string& path) {
  NPUREF_ASSIGN_OR_RETURN(const JsonField root, JsonField::Parse(text));
  if (!root.IsObject() || root["sweep"] || root["cases"])
    return Invalid("one case is needed, not a suite: its sizes are searched");
  NPUREF_ASSIGN_OR_RETURN(const Case spec, Case::Read(root, path));
  const auto from_case = [&](const std::string& file) -> std::string {
    std::error_code ignored;
    return std::filesystem::absolute(
        std::filesystem::path(path).parent_path() / file, ignored);
  };
  const Operator* op = FindOperator(spec.op);
  Json json = root.value();
  auto input = spec.inputs.begin();
  for (Json& tensor : json["inputs"]) {
    if (tensor.is_null()) continue;
    NPUREF_ASSIGN_OR_RETURN(const Layout layout, spec.LayoutOf(*input));
    tensor.update(
        {{"dtype", Name(layout.type())}, {"shape", ToJson(layout.shape())}});
    if (!input->file.empty()) tensor["file"] = from_case(input->file);
    ++input;
    if (IsInteger(layout.type()) && Bits(layout.type()) == 64 &&
        (op == nullptr || !op->IsVendors()))
      continue;
    for (const char* key : {"file", "values", "stored"}) tensor.erase(key);
  }
  for (Json& tensor : json["outputs"]) {
    if (tensor.is_object()) tensor.erase("shape");
  }
  if (root["as"].IsText() && root["as"].Text().ends_with(".json"))
    json["as"] = from_case(root["as"].Text());
  json.erase("exact_sums");
  return json;
}

}  // namespace

// Gives a SizedCase its axes and links.
class AxisFinder {
 public:
  explicit AxisFinder(SizedCase& sized) : sized_(sized) {
    const Json& inputs = sized.spec_["inputs"];
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].is_null())
        inputs_.push_back(
            {.place = i,
             .shape = JsonField::Of(inputs[i]["shape"], "").List()});
    }
  }

  void Find(const CheckedSpec& checked) {
    const std::optional<ProductForm> form =
        checked.bound.problem ? checked.bound.problem->product() : std::nullopt;
    size_t linked = 0;
    if (form && inputs_.size() >= 2) {
      const auto ends_as = [](const Shape& input, const Shape& matrices) {
        return input.size() >= 2 &&
               std::equal(input.end() - 2, input.end(), matrices.end() - 2);
      };
      const bool has_matrices = form->matrices &&
                                ends_as(inputs_[0].shape, form->matrices->a) &&
                                ends_as(inputs_[1].shape, form->matrices->b);
      if (has_matrices)
        LinkMatrices(*form->matrices, form->is_stacked ? "groups" : "batch");
      if (form->window) LinkImages(*form->window, form->axes);
      linked = has_matrices || form->window ? 2 : 0;
      const auto is_float = [](const CaseTensor& input) {
        return IsFloat(*input.type);
      };
      sized_.is_plain_matmul_ =
          has_matrices && sized_.axes_.size() == 3 && inputs_.size() <= 3 &&
          std::ranges::all_of(checked.spec.inputs, is_float);
    }
    sized_.is_product_ = form.has_value();
    if (linked == 0) return LinkEqualExtents();
    LinkFurtherInputs(checked.spec.root["group_size"]
                          ? checked.spec.root["group_size"].Integer()
                          : form->group_size);
  }

  // An axis may have to keep a multiple, as for a strategy's cuts, or to keep
  // its size, as for a list of groups.
  void FindSteps() {
    constexpr int64_t kLargestPower = 128;
    for (size_t axis = 0; axis < sized_.axes_.size(); ++axis) {
      SizeAxis& found = sized_.axes_[axis];
      const auto may_grow_by = [&](int64_t step) {
        Sizes sizes = sized_.OwnSizes();
        sizes[static_cast<int>(axis)] += step;
        return IsValid(sizes);
      };
      if (found.kind == SizeAxis::kFixed) continue;
      int64_t step = found.step;
      while (step <= kLargestPower * found.step && !may_grow_by(step))
        step *= 2;
      if (step > kLargestPower * found.step)
        step = may_grow_by(found.own) ? found.own : 0;
      found.step = std::max<int64_t>(step, 1);
      if (step == 0) found.kind = SizeAxis::kFixed;
    }
  }

 private:
  struct Input {
    // In the case's list, which may have nulls.
    size_t place;
    Shape shape;
  };

  bool IsValid(const Sizes& sizes) const {
    return CheckWithInputs(sized_.At(sizes, Values::kOrdinary, 0)).ok();
  }

  SizeAxis& Link(size_t input, int position, const std::string& name,
                 SizeAxis::Kind kind, int64_t per = 1) {
    std::vector<SizeAxis>& axes = sized_.axes_;
    const size_t axis =
        std::ranges::find(axes, name, &SizeAxis::name) - axes.begin();
    if (axis == axes.size())
      axes.push_back({.name = name,
                      .kind = kind,
                      .own = inputs_[input].shape[position] * per});
    sized_.links_.push_back({.input = inputs_[input].place,
                             .position = position,
                             .axis = axis,
                             .per = per});
    return axes[axis];
  }

  void LinkMatrices(const MatMulShapes& shapes, const std::string& batch) {
    for (const size_t input : {0, 1}) {
      const Shape& shape = inputs_[input].shape;
      const int rows = shape.size() - 2;
      for (int position = 0; position < rows; ++position) {
        // An extent of 1 may broadcast, and stays.
        const int from_end = rows - position;
        if (shape[position] > 1)
          Link(input, position,
               from_end == 1 ? batch : absl::StrCat(batch, from_end),
               SizeAxis::kCount);
      }
      const bool is_transposed =
          input == 0 ? shapes.transpose_a : shapes.transpose_b;
      Link(input, is_transposed ? rows + 1 : rows, input == 0 ? "m" : "k",
           SizeAxis::kTiled);
      Link(input, is_transposed ? rows : rows + 1, input == 0 ? "k" : "n",
           SizeAxis::kTiled);
    }
  }

  void LinkImages(const ConvGeometry& geometry, const ConvAxes& axes) {
    const int rank = geometry.input.size();
    const std::string usual = rank == 5 ? "NCDHW" : rank == 4 ? "NCHW" : "NCW";
    for (const size_t input : {0, 1}) {
      for (int axis = 0;
           axis < std::min<int>(rank, static_cast<int>(usual.size())); ++axis) {
        const auto position =
            static_cast<int>((input == 0 ? axes.x : axes.filter)[axis]);
        const std::string letter(1, absl::ascii_tolower(usual[axis]));
        const int spatial = axis - ConvGeometry::kFirstSpatialAxis;
        if (axis == 1) {
          Link(input, position, "c", SizeAxis::kTiled,
               input == 0 ? 1 : geometry.groups)
              .step = geometry.groups;
        } else if (input == 1 && axis == 0) {
          Link(input, position, "o", SizeAxis::kTiled).step = geometry.groups;
        } else if (input == 1) {
          Link(input, position, "k" + letter, SizeAxis::kFixed);
        } else if (axis == 0) {
          Link(input, position, "n", SizeAxis::kCount);
        } else {
          const int64_t least = geometry.Reach(spatial) -
                                geometry.pads[2 * spatial] -
                                geometry.pads[2 * spatial + 1];
          Link(input, position, letter, SizeAxis::kTiled).least =
              std::max<int64_t>(least, 1);
        }
      }
    }
  }

  // For any other operator, each extent above 1 is an axis, and equal ones stay
  // equal.
  void LinkEqualExtents() {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      const Shape& shape = inputs_[input].shape;
      if (sized_.spec_["inputs"][inputs_[input].place].contains("values"))
        continue;
      for (int position = 0; position < shape.size(); ++position) {
        const auto equal =
            std::ranges::find(sized_.axes_, shape[position], &SizeAxis::own);
        const bool is_new = equal == sized_.axes_.end();
        if (shape[position] <= 1 || (is_new && sized_.axes_.size() == kMaxRank))
          continue;
        Link(input, position,
             is_new ? absl::StrCat("d", sized_.axes_.size())
                    : std::string(equal->name),
             position + 2 < shape.size() ? SizeAxis::kCount : SizeAxis::kTiled);
      }
    }
  }

  // A bias or a scale has some axis' size, or a value for each group of it.
  // Where several axes fit, trying them tells.
  void LinkFurtherInputs(int64_t group) {
    constexpr int64_t kMostTries = 256;
    const size_t first = sized_.links_.size();
    std::vector<std::vector<SizedCase::Link>> choices;
    int64_t tries = 1;
    for (size_t input = 2; input < inputs_.size(); ++input) {
      const Shape& shape = inputs_[input].shape;
      for (int position = 0; position < shape.size(); ++position) {
        std::vector<SizedCase::Link> fitting;
        for (size_t axis = sized_.axes_.size();
             shape[position] > 1 && axis-- > 0;) {
          for (const int64_t per : group > 1 ? std::vector<int64_t>{1, group}
                                             : std::vector<int64_t>{1}) {
            if (CeilDiv(sized_.axes_[axis].own, per) == shape[position])
              fitting.push_back({.input = inputs_[input].place,
                                 .position = position,
                                 .axis = axis,
                                 .per = per});
          }
        }
        if (fitting.empty()) continue;
        tries = CappedProduct(tries, std::ssize(fitting));
        choices.push_back(std::move(fitting));
      }
    }
    Sizes unequal = sized_.OwnSizes();
    for (int axis = 0; axis < unequal.size(); ++axis) {
      const SizeAxis& of = sized_.axes_[axis];
      if (of.kind != SizeAxis::kFixed)
        unequal[axis] +=
            (axis + 1) * of.step *
            (of.kind == SizeAxis::kCount ? of.own
                                         : std::max<int64_t>(group, 16));
    }
    // The first choice is the last one tried, and so stays if none is valid.
    for (int64_t attempt = std::min(tries, kMostTries) - 1; attempt >= 0;
         --attempt) {
      sized_.links_.resize(first);
      int64_t digits = attempt;
      for (const std::vector<SizedCase::Link>& fitting : choices) {
        sized_.links_.push_back(fitting[digits % std::ssize(fitting)]);
        digits /= std::ssize(fitting);
      }
      if (attempt > 0 && IsValid(unequal)) break;
    }
  }

  SizedCase& sized_;
  std::vector<Input> inputs_;
};

int64_t SizeAxis::AtLeast(int64_t size) const {
  if (allowed.empty()) return RoundUp(std::max(size, least), step);
  const auto found = std::ranges::lower_bound(allowed, size);
  return found == allowed.end() ? allowed.back() : *found;
}

int64_t SizeAxis::Below(int64_t size) const {
  if (allowed.empty())
    return (size - 1) / step * step >= least ? (size - 1) / step * step : 0;
  const auto found = std::ranges::lower_bound(allowed, size);
  return found == allowed.begin() ? 0 : *std::prev(found);
}

absl::StatusOr<SizedCase> SizedCase::Read(std::string_view text,
                                          const KernelOptions& options) {
  // Larger inputs would hardly fit in memory.
  constexpr int64_t kLargestSize = 1 << 24;
  SizedCase sized;
  NPUREF_ASSIGN_OR_RETURN(sized.spec_, WithoutSizes(text, options.case_path));
  NPUREF_ASSIGN_OR_RETURN(const CheckedSpec checked, CheckSpec(sized.spec_));
  if (checked.bound.op != nullptr &&
      checked.bound.op->spread == Operator::Spread::kStackedRanks)
    return Invalid(checked.spec.op,
                   " runs on several ranks, and a kernel is tested on one");
  NPUREF_RETURN_IF_ERROR(CheckWithInputs(sized.spec_));
  AxisFinder finder(sized);
  finder.Find(checked);
  finder.FindSteps();
  for (SizeAxis& axis : sized.axes_) {
    if (axis.kind == SizeAxis::kFixed) axis.allowed = {axis.own};
  }
  for (const auto& [name, sizes] : options.sizes) {
    const auto axis = std::ranges::find(
        sized.axes_, absl::AsciiStrToLower(name), &SizeAxis::name);
    if (axis == sized.axes_.end()) {
      const auto add_name = [](std::string* names, const SizeAxis& any) {
        *names += any.name;
      };
      return Invalid("sizes: ", Quoted(name), " is not one of the axes ",
                     absl::StrJoin(sized.axes_, ", ", add_name));
    }
    if (sizes.empty() || std::ranges::min(sizes) < 1 ||
        std::ranges::max(sizes) > kLargestSize)
      return Invalid("sizes: ", axis->name,
                     " needs some sizes, each from 1 to ", kLargestSize);
    axis->allowed = sizes;
    std::ranges::sort(axis->allowed);
    axis->allowed.erase(std::ranges::unique(axis->allowed).begin(),
                        axis->allowed.end());
  }
  return sized;
}

Sizes SizedCase::OwnSizes() const {
  Sizes sizes;
  for (const SizeAxis& axis : axes_) sizes.push_back(axis.own);
  return sizes;
}

Json SizedCase::At(const Sizes& sizes, Values values, uint64_t seed) const {
  Json json = spec_;
  for (const Link& link : links_)
    json["inputs"][link.input]["shape"][link.position] =
        CeilDiv(sizes[static_cast<int>(link.axis)], link.per);
  json["seed"] = seed;
  if (!json.contains("poison")) json["poison"] = true;
  if (values == Values::kExactSums) {
    json["exact_sums"] = true;
    json.erase("rule");
  }
  return json;
}

std::map<std::string, int64_t> SizedCase::Named(const Sizes& sizes) const {
  std::map<std::string, int64_t> named;
  for (int axis = 0; axis < sizes.size(); ++axis)
    named[axes_[axis].name] = sizes[axis];
  return named;
}

std::string SizedCase::Text(const Sizes& sizes) const {
  std::vector<std::string> texts;
  texts.reserve(axes_.size());
  for (int axis = 0; axis < sizes.size(); ++axis)
    texts.push_back(absl::StrCat(absl::AsciiStrToUpper(axes_[axis].name), " ",
                                 sizes[axis]));
  return texts.empty() ? "the case's own sizes" : absl::StrJoin(texts, ", ");
}

}  // namespace npuref
