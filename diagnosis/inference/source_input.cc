#include "npuref/diagnosis/inference/source_input.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <functional>
#include <string_view>
#include <utility>
#include <variant>

#include "npuref/layout/views.h"
#include "npuref/verdict/element.h"

namespace npuref {
namespace {

// An input's values may have been rounded to bfloat16 on their way.
constexpr double kRoundedAtMost = 0x1p-7;

std::string UsualName(const Source& source, bool is_convolution) {
  const std::string operand = source.side == Side::kA ? "a" : "b";
  switch (source.kind) {
    case Source::kFactor:
      return !is_convolution           ? operand
             : source.side == Side::kA ? "x"
                                       : "filter";
    case Source::kOffset:
      return operand + "_offset";
    case Source::kScale:
      return operand + "_scale";
    case Source::kMultiplier:
      return source.side == Side::kA ? "token_scale" : "scale";
    default:
      return "bias";
  }
}

const Factors& FactorsOf(const SumModel& model, Side side) {
  return side == Side::kA ? model.contraction().a : model.contraction().b;
}

const ConvGeometry* GeometryOf(const SumModel& model) {
  const auto* patches = std::get_if<Patches>(&model.contraction().a.source);
  return patches == nullptr ? nullptr : &patches->geometry();
}

bool LiesWithin(Bytes part, Bytes whole) {
  const std::less_equal<> not_after;
  return !part.empty() && not_after(whole.data(), part.data()) &&
         not_after(part.data() + part.size(), whole.data() + whole.size());
}

// The orders that a convolution's operand may have: for each of [N, C, spatial
// axes...], which logical axis it is. An option may state it in place of the
// origin format.
std::vector<Shape> ChannelsFirstOrders(const Layout& layout) {
  const int rank = layout.shape().size();
  std::vector<Shape> orders;
  for (const std::string& order :
       {layout.storage().origin, std::string("NCHW"), std::string("NHWC"),
        std::string("HWCN"), std::string("NCDHW"), std::string("NDHWC"),
        std::string("DHWCN")}) {
    Shape axes;
    for (const char letter : std::string_view("NCDHW")) {
      if (const size_t axis = order.find(letter); axis != std::string::npos)
        axes.push_back(static_cast<int64_t>(axis));
    }
    if (std::ssize(order) == rank && axes.size() == rank)
      orders.push_back(axes);
  }
  return orders;
}

bool HoldsPackedScales(const Source& source, const Layout& layout) {
  return source.kind == Source::kMultiplier && IsInteger(layout.type()) &&
         Bits(layout.type()) == 64;
}

}  // namespace

Shape InputCoordinates::At(int64_t i) const {
  Shape at(rank, 0);
  std::copy_n(indices.begin() + i * rank, rank, at.begin());
  return at;
}

void InputCoordinates::Gather(const FileValues& file, const IndexMap& map,
                              std::span<double> values) const {
  for (int64_t i = 0; i < size(); ++i)
    values[i] = is_padding[i] ? 0 : file.At(map.At(indices.data() + i * rank));
}

SourceInput::SourceInput(const SumModel& model, const Source& source)
    : model_(&model),
      source_(&source),
      name_(UsualName(source, GeometryOf(model) != nullptr)) {}

std::vector<SourceInput> SourceInput::AllOf(
    const SumModel& model, std::span<const NamedInput> inputs) {
  std::vector<SourceInput> all;
  for (const Source& source : model.sources()) {
    SourceInput own(model, source);
    double distance = kRoundedAtMost;
    if (source.kind == Source::kFactor) own.FindOperand(inputs);
    for (const NamedInput& input : inputs) {
      const auto has_it = [&](const SourceInput& other) {
        return other.IsKnown() && other.name_ == input.name;
      };
      if (source.kind != Source::kFactor && std::ranges::none_of(all, has_it))
        own.TryValues(input, distance);
    }
    all.push_back(std::move(own));
  }
  return all;
}

void SourceInput::FindOperand(std::span<const NamedInput> inputs) {
  const ConvGeometry* geometry = GeometryOf(*model_);
  const std::vector<TensorRef>& operands = model_->derivation().operands;
  const auto side = static_cast<size_t>(source_->side);
  if (geometry != nullptr && side >= operands.size()) return;
  const TensorRef& operand =
      geometry != nullptr
          ? operands[side]
          : std::get<TensorRef>(FactorsOf(*model_, source_->side).source);
  if (inputs.empty() && side < operands.size() &&
      IsWholeTensor(operands[side].layout) &&
      LiesWithin(operand.bytes, operands[side].bytes))
    tensor_ = operands[side];
  for (const NamedInput& input : inputs) {
    if (!LiesWithin(operand.bytes, input.tensor.bytes) ||
        operand.layout.type() != input.tensor.layout.type())
      continue;
    name_ = input.name;
    tensor_ = input.tensor;
  }
  if (!tensor_ || geometry == nullptr) return;
  for (const Shape& axes : ChannelsFirstOrders(layout())) {
    channels_first_ = axes;
    if (Permuted(layout(), axes).shape() ==
            (side == 0 ? geometry->input : geometry->filter) &&
        GivesItsSource())
      return;
  }
  tensor_.reset();
}

bool SourceInput::GivesItsSource() const {
  const Place place = {
      .batch = model_->BatchAt(0),
      .row = model_->FirstLine(Side::kA) + model_->LineCount(Side::kA) * 4 / 7,
      .column =
          model_->FirstLine(Side::kB) + model_->LineCount(Side::kB) * 4 / 7};
  const InputCoordinates line = CoordinatesFor(place);
  const std::vector<double> values = model_->ValuesOf(*source_, place);
  for (int64_t k = 0; k < line.size(); ++k) {
    const double stored =
        line.is_padding[k]
            ? 0
            : ElementNumber(layout().type(), tensor_->bytes,
                            layout().Offset(line.At(k)).value_or(0));
    if (std::fabs(stored - values[k]) >
        kRoundedAtMost * std::fabs(stored) + 0x1p-24)
      return false;
  }
  return true;
}

Shape SourceInput::Target() const {
  const auto matrices_of = [&](Side side) {
    const auto* stored =
        std::get_if<TensorRef>(&FactorsOf(*model_, side).source);
    return stored != nullptr ? stored->layout.shape()
                             : model_->contraction().box.shape;
  };
  if (source_->IsAlongK()) return matrices_of(source_->side);
  const Shape a = matrices_of(Side::kA);
  const Slice& box = model_->contraction().box;
  Shape target = box.shape;
  for (int axis = 0; axis < target.size(); ++axis)
    target[axis] += box.offset[axis];
  target[target.size() - 2] = a[a.size() - 2];
  target.back() = matrices_of(Side::kB).back();
  return target;
}

int64_t SourceInput::IndexOf(const Arrangement& arrangement, const Place& place,
                             int64_t k) const {
  const int64_t row =
      source_->IsAlongK() && source_->side == Side::kB ? k : place.row;
  const int64_t column =
      source_->IsAlongK() && source_->side == Side::kA ? k : place.column;
  int64_t index =
      arrangement.first +
      row / source_->values->rows_per_value() * arrangement.row_step +
      column / source_->values->columns_per_value() * arrangement.column_step;
  if (arrangement.batch_step == 0) return index;
  const Shape target = Target();
  return index + Ravel(BroadcastIndex(place.batch, target), BatchOf(target)) *
                     arrangement.batch_step;
}

void SourceInput::TryValues(const NamedInput& input, double& distance) {
  constexpr int64_t kProbes = 24;
  SourceInput tried = *this;
  tried.name_ = input.name;
  tried.tensor_ = input.tensor;
  tried.unpacked_.clear();
  const Layout& stored = input.tensor.layout;
  if (HoldsPackedScales(*source_, stored)) {
    tried.unpacked_.resize(input.tensor.bytes.size() / 8);
    for (size_t i = 0; i < tried.unpacked_.size(); ++i)
      std::memcpy(&tried.unpacked_[i], &input.tensor.bytes[8 * i], 4);
  }
  const FileValues file = tried.File();
  const Shape target = Target();
  const int64_t rows =
      CeilDiv(target[target.size() - 2], source_->values->rows_per_value());
  const int64_t columns =
      CeilDiv(target.back(), source_->values->columns_per_value());
  const int64_t count = ElementCount(stored.shape());

  struct Probe {
    Place place;
    int64_t k;
    double value;
  };
  std::vector<Probe> probes;
  for (int64_t i = 0; i < kProbes; ++i) {
    // Primes spread the probes over each axis.
    const Place place = {
        .batch = model_->BatchAt(i * 7919 % model_->BatchCount()),
        .row = model_->FirstLine(Side::kA) +
               i * 104'729 % model_->LineCount(Side::kA),
        .column = model_->FirstLine(Side::kB) +
                  i * 1'299'709 % model_->LineCount(Side::kB)};
    const int64_t k =
        source_->IsAlongK() ? i * 15'485'863 % model_->depth() : 0;
    probes.push_back({.place = place,
                      .k = model_->ks()[k],
                      .value = model_->ValuesOf(*source_, place)[k]});
  }
  const auto consider = [&](const Arrangement& arrangement) {
    double worst = 0;
    for (const Probe& probe : probes) {
      const int64_t index = IndexOf(arrangement, probe.place, probe.k);
      if (index >= count) return;
      const double value =
          file.At(*stored.Offset(Unravel(index, stored.shape())));
      const double gap =
          std::fabs(value - probe.value) / (std::fabs(value) + 1e-30);
      // One value among many would be near by chance.
      const bool must_be_equal = rows * columns == 1 && count > 1;
      if (!(gap < distance) || (must_be_equal && gap > 0)) return;
      worst = std::max(worst, gap);
    }
    distance = worst;
    *this = tried;
    arrangement_ = arrangement;
  };
  // The values may be one group's part of the input: one of its matrices, or
  // some of its rows.
  const int64_t step = columns == 1 ? 1 : rows * columns;
  for (int64_t first = 0; first + rows * columns <= count && distance > 0;
       first += step) {
    for (const int64_t batch_step : {int64_t{0}, rows * columns}) {
      consider({.first = first,
                .batch_step = batch_step,
                .row_step = columns,
                .column_step = 1});
      consider({.first = first,
                .batch_step = batch_step,
                .row_step = 1,
                .column_step = rows});
    }
  }
}

FileValues SourceInput::File() const {
  if (!unpacked_.empty())
    return {DataType::kFloat32, std::as_bytes(std::span(unpacked_))};
  return {layout().type(), tensor_->bytes};
}

Shape SourceInput::OperandCoordinate(const Place& place, int64_t k) const {
  const auto& matrices =
      std::get<TensorRef>(FactorsOf(*model_, source_->side).source);
  Shape at = BroadcastIndex(place.batch, matrices.layout.shape());
  at.push_back(source_->side == Side::kA ? place.row : k);
  at.push_back(source_->side == Side::kA ? k : place.column);
  const int64_t skipped = (matrices.bytes.data() - tensor_->bytes.data()) * 8 /
                          Bits(layout().type());
  return layout()
      .Coordinate(skipped + matrices.layout.Offset(at).value_or(0))
      .value_or(Shape(layout().shape().size(), 0));
}

InputCoordinates SourceInput::CoordinatesFor(const Place& place) const {
  const ConvGeometry* geometry = GeometryOf(*model_);
  if (source_->kind == Source::kFactor && geometry != nullptr)
    return CoordinatesFor(place, *geometry);
  const std::vector<int64_t>& ks = model_->ks();
  const int64_t count = source_->IsAlongK() ? std::ssize(ks) : 1;
  InputCoordinates line = {.rank = layout().shape().size(),
                           .is_padding = std::vector<bool>(count)};
  line.indices.reserve(count * line.rank);
  const auto add = [&](const Shape& at) {
    line.indices.insert(line.indices.end(), at.begin(), at.end());
  };
  if (source_->kind != Source::kFactor) {
    const int64_t last = ElementCount(layout().shape()) - 1;
    for (int64_t i = 0; i < count; ++i)
      add(Unravel(std::min(IndexOf(arrangement_, place, ks[i]), last),
                  layout().shape()));
    return line;
  }
  // K is nearly always one axis of the input, and then its ends give the rest.
  Shape at = OperandCoordinate(place, ks[0]);
  const Shape last = OperandCoordinate(place, ks.back());
  for (int axis = 0; axis < at.size(); ++axis) {
    Shape moved = at;
    moved[axis] += count - 1;
    if (moved != last) continue;
    for (int64_t i = 0; i < count; ++i, ++at[axis]) add(at);
    return line;
  }
  for (const int64_t k : ks) add(OperandCoordinate(place, k));
  return line;
}

InputCoordinates SourceInput::CoordinatesFor(
    const Place& place, const ConvGeometry& geometry) const {
  constexpr int kSpatial = ConvGeometry::kFirstSpatialAxis;
  const PixelRows& pixels = *model_->contraction().pixels;
  // [N, spatial axes..., C] within the whole output.
  Shape pixel = Unravel(place.row * pixels.extents.back(), pixels.extents);
  for (int axis = 0; axis < pixel.size(); ++axis)
    pixel[axis] +=
        model_->derivation().box.offset[static_cast<int>(pixels.axes[axis])];
  const int64_t group = place.batch.empty() ? 0 : place.batch.back();
  const bool is_filter = source_->side == Side::kB;
  const Shape& axes = channels_first_;

  InputCoordinates line = {.rank = axes.size()};
  line.indices.resize(model_->depth() * line.rank);
  int64_t* at = line.indices.data();
  for (const int64_t k : model_->ks()) {
    auto [channel, tap] = geometry.TermOf(k);
    at[axes[0]] =
        is_filter ? group * geometry.group_outputs() + place.column : pixel[0];
    at[axes[1]] =
        is_filter ? channel : group * geometry.group_channels() + channel;
    bool is_padding = false;
    for (int axis = geometry.spatial_axes() - 1; axis >= 0; --axis) {
      int64_t index = tap % geometry.filter[kSpatial + axis];
      tap /= geometry.filter[kSpatial + axis];
      if (!is_filter) {
        index = pixel[1 + axis] * geometry.strides[axis] +
                index * geometry.dilations[axis] - geometry.pads[2 * axis];
        is_padding |= index < 0 || index >= geometry.input[kSpatial + axis];
      }
      at[axes[kSpatial + axis]] = index;
    }
    line.is_padding.push_back(is_padding);
    at += line.rank;
  }
  return line;
}

}  // namespace npuref
