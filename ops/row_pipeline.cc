#include "npuref/ops/row_pipeline.h"

#include <algorithm>

#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/nibbles.h"
#include "npuref/layout/views.h"

namespace npuref {

absl::StatusOr<std::vector<float>> FloatValuesOf(const TensorRef& tensor) {
  NPUREF_ASSIGN_OR_RETURN(const HeldTensor plain,
                          HeldTensor::Plain(tensor, DataType::kFloat32));
  return std::vector(plain.as<float>(),
                     plain.as<float>() + ElementCount(tensor.layout.shape()));
}

RowOperand RowOperand::Constant(float value) { return {.values = {value}}; }

absl::StatusOr<RowOperand> RowOperand::Broadcast(const TensorRef& values,
                                                 const Shape& x) {
  RowOperand operand;
  NPUREF_ASSIGN_OR_RETURN(operand.values, FloatValuesOf(values));
  const Shape& own = values.layout.shape();
  if (own.empty()) return operand;
  if (own.back() != 1) operand.block = 1;
  if (ElementCount(own) == own.back()) return operand;
  operand.start_of_row = [own, x](int64_t row) {
    int64_t start = 0;
    int64_t stride = own.back();
    for (int axis = x.size() - 2; axis >= 0;
         row /= x[axis], stride *= own[axis--]) {
      if (own[axis] != 1) start += row % x[axis] * stride;
    }
    return start;
  };
  return operand;
}

absl::StatusOr<RowOperand> RowOperand::ByGroup(const TensorRef& values,
                                               std::vector<RowGroup> groups) {
  RowOperand operand = {.block = 1};
  NPUREF_ASSIGN_OR_RETURN(operand.values, FloatValuesOf(values));
  operand.start_of_row = [groups = std::move(groups),
                          columns = values.layout.shape().back()](int64_t row) {
    return std::ranges::upper_bound(groups, row, {}, &RowGroup::end)->expert *
           columns;
  };
  return operand;
}

RowOperand RowOperand::Squared() const {
  const DefaultFloatMode float_mode;
  RowOperand squared = *this;
  for (float& value : squared.values) value *= value;
  return squared;
}

absl::StatusOr<RowPipeline> RowPipeline::Make(
    const TensorRef& x, int64_t columns, std::vector<RowStep> steps,
    const Layout& y, Rounding rounding, ThreadPool* pool) {
  // A dynamic quantiser appends two.
  if (steps.size() + 2 > RowRun::kMaxSteps)
    return absl::InternalError("a quantiser has too many steps");
  DataType read = x.layout.type();
  if (Bits(read) == 4)
    read = IsFloat(read) ? DataType::kFloat16 : DataType::kInt8;
  NPUREF_ASSIGN_OR_RETURN(HeldTensor plain, HeldTensor::Plain(x, read, pool));
  NPUREF_ASSIGN_OR_RETURN(
      const Layout loose,
      Layout::Make(Bits(y.type()) == 4 ? DataType::kUint8 : y.type(),
                   y.shape()));
  NPUREF_ASSIGN_OR_RETURN(Tensor written, Tensor::Allocate(loose));
  RowPipeline pipeline(std::move(plain), std::move(written), y);
  pipeline.steps_ = std::move(steps);
  pipeline.rounding_ = rounding;
  pipeline.columns_ = columns;
  pipeline.rows_ = ElementCount(y.shape()) / std::max<int64_t>(columns, 1);
  return pipeline;
}

RowRun RowPipeline::RunOf(int64_t row, int64_t first, int64_t count) const {
  const DataType type = x_.ref.layout.type();
  RowRun run = {
      .type = type,
      .values = x_.ref.bytes.data() + ByteSize(type, row * columns_ + first),
      .count = count,
      .first = first};
  for (const RowStep& step : steps_) {
    run.Append({.op = step.op,
                .block = step.operand.block,
                .operands = step.operand.OfRow(row)});
  }
  return run;
}

void RowPipeline::Write(int64_t row, const RowRun& run) {
  const int64_t place = (row * columns_ + run.first) * ItemSize(y_.type());
  StoreQuantized(run, y_.type(), rounding_, written_.bytes().data() + place);
}

absl::StatusOr<Tensor> RowPipeline::Finish(ThreadPool* pool) && {
  if (Bits(y_.type()) == 4) {
    NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                            Layout::Make(y_.type(), y_.shape()));
    NPUREF_ASSIGN_OR_RETURN(Tensor packed, Tensor::Allocate(layout));
    if (!packed.bytes().empty())
      PackNibbles(OneRun(ElementCount(y_.shape())), written_.bytes().data(),
                  packed.bytes().data(), 0);
    written_ = std::move(packed);
  }
  if (written_.layout().storage() == y_.storage()) return std::move(written_);
  return Tensor::Copy(written_.ref(), y_, {}, pool);
}

absl::StatusOr<Tensor> MapRows(const TensorRef& x, int64_t columns,
                               std::vector<RowStep> steps, const Layout& y,
                               Rounding rounding, ThreadPool* pool) {
  const auto is_constant = [](const RowStep& step) {
    return step.operand.values.size() == 1;
  };
  // Short rows are slow, and constants need none.
  if (std::ranges::all_of(steps, is_constant)) {
    columns = ElementCount(y.shape());
    for (RowStep& step : steps)
      step.operand = RowOperand::Constant(step.operand.values[0]);
  }
  NPUREF_ASSIGN_OR_RETURN(
      RowPipeline pipeline,
      RowPipeline::Make(x, columns, std::move(steps), y, rounding, pool));
  constexpr int64_t kTask = RowPipeline::kTask;
  const int64_t count = ElementCount(y.shape());
  ParallelFor(pool, CeilDiv(count, kTask), [&](int64_t task, int /*worker*/) {
    const DefaultFloatMode float_mode;
    const int64_t end = std::min(count, (task + 1) * kTask);
    for (int64_t index = task * kTask; index < end;) {
      const int64_t first = index % columns;
      const RowRun run = pipeline.RunOf(index / columns, first,
                                        std::min(columns - first, end - index));
      pipeline.Write(index / columns, run);
      index += run.count;
    }
  });
  return std::move(pipeline).Finish(pool);
}

}  // namespace npuref
