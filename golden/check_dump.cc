#include "npuref/golden/check_dump.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/golden/dumps/dump_name.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/layout_internals.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/verdict/computation.h"

namespace npuref {
namespace {

struct Reading {
  Computation computation;
  std::string text;
};

absl::StatusOr<Reading> OnlyReading(const std::vector<Reading>& readings,
                                    std::string_view flags) {
  if (readings.size() == 1) return readings[0];
  if (readings.empty())
    return Invalid(
        "no reading of its attributes gives the output's shape: state ", flags);
  return Invalid("the shapes fit both ", readings[0].text, " and ",
                 readings[1].text, ": state ", flags);
}

absl::StatusOr<Reading> ReadMatMul(const std::vector<TensorRef>& inputs,
                                   const Layout& out,
                                   const CheckOptions& options) {
  const Shape& a = inputs[0].layout.shape();
  const Shape& b = inputs[1].layout.shape();
  std::vector<Reading> readings;
  for (const bool transpose_a : {false, true}) {
    for (const bool transpose_b : {false, true}) {
      const absl::StatusOr<Shape> shape =
          MatMulShapes{a, b, transpose_a, transpose_b}.ResultShape();
      if (options.transpose_a == !transpose_a ||
          options.transpose_b == !transpose_b || !shape.ok() ||
          *shape != out.shape())
        continue;
      MatMulOptions matmul = {.transpose_a = transpose_a,
                              .transpose_b = transpose_b,
                              .unit = options.unit,
                              .precision = options.precision,
                              .out_cast = options.cast};
      if (inputs.size() > 2) matmul.bias = inputs[2];
      readings.push_back({Computation::OfMatMul(inputs[0], inputs[1], matmul),
                          absl::StrCat(transpose_a ? "x1^T" : "x1",
                                       transpose_b ? " @ x2^T" : " @ x2",
                                       matmul.bias ? " + bias" : "")});
    }
  }
  return OnlyReading(readings,
                     "--transpose-a, --transpose-b or --no-transpose");
}

// The strides and pads along one axis that give `out` outputs: as {stride,
// before, after}. Unless stated, pads are smaller than the filter's reach, and
// equal if any such fit, or else one apart.
std::vector<Shape> AxisReadings(int64_t in, int64_t reach, int64_t out,
                                std::optional<int64_t> stride,
                                std::optional<Shape> pads) {
  constexpr int64_t kLargestGuess = 64;
  std::vector<Shape> readings;
  for (int64_t extra = 0; extra < (pads ? 1 : 2) && readings.empty(); ++extra) {
    for (int64_t step = stride.value_or(1);
         step <= stride.value_or(
                     std::min(std::max<int64_t>(reach, 2), kLargestGuess)) &&
         step > 0;
         ++step) {
      for (int64_t pad = 0;
           pad < (pads ? 1 : std::min(reach / 2 + 1, kLargestGuess)); ++pad) {
        const Shape both = pads.value_or(Shape{pad, pad + extra});
        if (const int64_t room = in + both[0] + both[1] - reach;
            room >= 0 && room / step + 1 == out)
          readings.push_back({step, both[0], both[1]});
      }
    }
  }
  return readings;
}

absl::StatusOr<Reading> ReadConv2D(std::vector<TensorRef> inputs,
                                   const Layout& out,
                                   const CheckOptions& options) {
  if (inputs[0].layout.shape().size() != 4 ||
      inputs[1].layout.shape().size() != 4 || out.shape().size() != 4)
    return Invalid("a Conv2D's tensors must have 4 axes");
  Conv2DOptions conv = {options.strides.value_or(Shape{1, 1}),
                        options.dilations.value_or(Shape{1, 1}),
                        options.pads.value_or(Shape(4, 0)),
                        1,
                        {},
                        options.unit,
                        options.precision,
                        {},
                        options.cast};
  if (conv.strides.size() != 2 || conv.dilations.size() != 2 ||
      conv.pads.size() != 4)
    return Invalid(
        "strides and dilations are H,W, and pads are top,bottom,left,right");
  for (const Shape& list : {conv.strides, conv.dilations, conv.pads}) {
    if (std::ranges::any_of(list,
                            [](int64_t n) { return n < 0 || n > 1 << 14; }))
      return Invalid(ToString(list), " must be numbers up to 16384");
  }
  if (inputs.size() > 2) conv.bias = inputs[2];
  const Shape x = LayoutInternals::AsNchw(inputs[0].layout).shape();
  const Shape filter = LayoutInternals::AsNchw(inputs[1].layout).shape();
  conv.groups = x[1] / std::max<int64_t>(filter[1], 1);
  std::vector<Shape> fits[2];
  for (const int i : {0, 1}) {
    fits[i] = AxisReadings(
        x[2 + i], (filter[2 + i] - 1) * conv.dilations[i] + 1,
        out.shape()[LayoutInternals::AxisOf(inputs[0].layout, "HW"[i])],
        options.strides ? std::optional(conv.strides[i]) : std::nullopt,
        options.pads
            ? std::optional(Shape{conv.pads[2 * i], conv.pads[2 * i + 1]})
            : std::nullopt);
  }
  std::vector<Reading> readings;
  for (const Shape& h : fits[0]) {
    for (const Shape& w : fits[1]) {
      conv.strides = {h[0], w[0]};
      conv.pads = {h[1], h[2], w[1], w[2]};
      if (readings.size() < 2)
        readings.push_back(
            {Computation::OfConv2D(inputs[0], inputs[1], conv),
             absl::StrCat("strides ", ToString(conv.strides), ", pads ",
                          ToString(conv.pads), ", dilations ",
                          ToString(conv.dilations), ", groups ", conv.groups)});
    }
  }
  return OnlyReading(readings, "--strides, --pads and perhaps --dilations");
}

// A copy's tensors may lack their logical shapes. The other side has it or, in
// one format, the stored shape serves.
absl::StatusOr<std::vector<Layout>> CopyLayouts(const TensorFile& file) {
  std::vector<ArrayInfo> infos;
  std::vector<TensorNotes> notes;
  for (const char* name : {"input.0", "output.0"}) {
    NPUREF_ASSIGN_OR_RETURN(const size_t index, file.Find(name));
    infos.push_back(file.arrays()[index]);
    NPUREF_ASSIGN_OR_RETURN(notes.emplace_back(), file.NotesOf(name));
  }
  if (notes[0].storage.format == notes[1].storage.format &&
      infos[0].shape == infos[1].shape && !notes[0].origin_shape)
    notes = {{}, {}};
  for (const int side : {0, 1}) {
    const absl::StatusOr<Format> format =
        Format::Parse(notes[side].storage.format);
    const absl::StatusOr<Layout> known =
        notes[side].LayoutOf(infos[side].type, infos[side].shape);
    TensorNotes& other = notes[1 - side];
    if (!known.ok() || !format->plain() ||
        other.origin_shape.value_or(known->shape()) != known->shape())
      continue;
    other.origin_shape = known->shape();
    other.storage.origin = known->storage().origin;
    other.storage = FitC0(infos[1 - side].type, known->shape(), other.storage,
                          infos[1 - side].shape)
                        .value_or(other.storage);
    break;
  }
  std::vector<Layout> layouts;
  for (const int side : {0, 1}) {
    NPUREF_ASSIGN_OR_RETURN(
        Layout layout,
        Within(infos[side].name,
               notes[side].LayoutOf(infos[side].type, infos[side].shape)));
    layouts.push_back(std::move(layout));
  }
  return layouts;
}

absl::StatusOr<Comparison> Check(const TensorFile& file, const std::string& op,
                                 CheckOptions options, ThreadPool* pool) {
  const bool copy = IsOneOf(op, "TransData Cast");
  if (!copy && !IsOneOf(op, "Conv2D") && !IsGraphEngineMatMul(op))
    return Invalid("operator ", Quoted(op),
                   " is not MatMul, BatchMatMul, Conv2D, TransData or Cast; if "
                   "it is one of them, state --op");
  NPUREF_ASSIGN_OR_RETURN(const std::vector<Layout> copied,
                          copy ? CopyLayouts(file) : std::vector<Layout>());
  std::vector<TensorRef> inputs;
  for (const ArrayInfo& info : file.arrays()) {
    // An optional input that was left out is empty.
    if (!info.name.starts_with("input.") ||
        (inputs.size() >= (copy ? 1 : 2) && ElementCount(info.shape) == 0))
      continue;
    NPUREF_ASSIGN_OR_RETURN(const Array array, file.Read(info.name));
    NPUREF_ASSIGN_OR_RETURN(Layout layout, copy && inputs.empty()
                                               ? copied[0]
                                               : LayoutOf(file, info.name));
    inputs.push_back({std::move(layout), array.view.bytes()});
  }
  if (copy ? inputs.size() != 1 : inputs.size() < 2 || inputs.size() > 3)
    return Invalid("a ", op, " does not take ", inputs.size(), " inputs");
  NPUREF_ASSIGN_OR_RETURN(const Array actual, file.Read("output.0"));
  NPUREF_ASSIGN_OR_RETURN(const Layout out,
                          copy ? copied[1] : LayoutOf(file, "output.0"));
  NPUREF_ASSIGN_OR_RETURN(
      const Reading reading,
      copy ? Reading{{Computation::kCopy, inputs, {.out_cast = options.cast}},
                     "rounding " + std::string(Name(options.cast.rounding))}
      : IsOneOf(op, "Conv2D") ? ReadConv2D(inputs, out, options)
                              : ReadMatMul(inputs, out, options));
  NPUREF_ASSIGN_OR_RETURN(const Tensor plain,
                          reading.computation.Run(out.type(), pool));
  NPUREF_ASSIGN_OR_RETURN(const Tensor golden,
                          Tensor::Copy(plain.ref(), out, {}, pool));
  options.computation = reading.computation;
  NPUREF_ASSIGN_OR_RETURN(
      Comparison result,
      Compare(golden.ref(), actual.view.bytes(), options, pool));
  result.file = "output.0";
  result.op = absl::StrCat(op, ": ", reading.text);
  return result;
}

}  // namespace

absl::StatusOr<Comparison> CheckDump(const std::string& path,
                                     const CheckOptions& options,
                                     ThreadPool* pool) {
  NPUREF_ASSIGN_OR_RETURN(const TensorFile file, TensorFile::Open(path));
  if (file.kind() != "dump")
    return Invalid(path, ": it is ", file.kind(), ", not an operator's dump");
  const DumpName name = DumpName::Of(path);
  if (options.op.empty()) NPUREF_RETURN_IF_ERROR(name.CheckKnown(path));
  absl::StatusOr<Comparison> result =
      Check(file, options.op.empty() ? name.type : options.op, options, pool);
  return result.status().message().starts_with(path)
             ? std::move(result)
             : Within(path, std::move(result));
}

}  // namespace npuref
