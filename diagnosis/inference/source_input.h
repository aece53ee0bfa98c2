// Ties the values of a contraction back to the inputs that they came from. A
// contraction does not say that, so an operand is recognised by its memory, and
// a bias, scale or offset by its values.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_SOURCE_INPUT_H_
#define NPUREF_DIAGNOSIS_INFERENCE_SOURCE_INPUT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "npuref/base/shape.h"
#include "npuref/diagnosis/inference/file_values.h"
#include "npuref/diagnosis/inference/index_map.h"
#include "npuref/diagnosis/inference/sum_model.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// A whole input, by its name in the case.
struct NamedInput {
  std::string name;
  TensorRef tensor;
};

// The logical coordinates of the values that one output takes from an input.
struct InputCoordinates {
  int64_t size() const { return std::ssize(is_padding); }
  Shape At(int64_t i) const;
  // Replaces the values by what the file holds under a map. A convolution's
  // padding stays zero.
  void Gather(const FileValues& file, const IndexMap& map,
              std::span<double> values) const;

  int rank = 0;
  // `rank` indices for each value.
  std::vector<int64_t> indices;
  std::vector<bool> is_padding;
};

// It refers to the model and to the inputs' memory.
class SourceInput {
 public:
  // One for each of the model's sources.
  static std::vector<SourceInput> AllOf(const SumModel& model,
                                        std::span<const NamedInput> inputs);

  const Source& source() const { return *source_; }
  // Without a known input, the name that a MatMul or a Conv2D has for such a
  // source.
  const std::string& name() const { return name_; }
  // The other methods need an input.
  bool IsKnown() const { return tensor_.has_value(); }

  const Layout& layout() const { return tensor_->layout; }
  FileValues File() const;
  InputCoordinates CoordinatesFor(const Place& place) const;
  // For the patches of a convolution, if its window were another.
  InputCoordinates CoordinatesFor(const Place& place,
                                  const ConvGeometry& geometry) const;

 private:
  // How a bias, scale or offset lies among the input's elements, in row-major
  // order.
  struct Arrangement {
    int64_t first = 0;
    int64_t batch_step = 0;
    int64_t row_step = 0;
    int64_t column_step = 0;
  };

  SourceInput(const SumModel& model, const Source& source);

  void FindOperand(std::span<const NamedInput> inputs);
  // Whether the input has the source's values where CoordinatesFor says.
  bool GivesItsSource() const;
  // Takes the input if its values are nearer to the source's than `distance`,
  // and lowers that.
  void TryValues(const NamedInput& input, double& distance);
  // The extents of the matrices that the source's values cover.
  Shape Target() const;
  int64_t IndexOf(const Arrangement& arrangement, const Place& place,
                  int64_t k) const;
  Shape OperandCoordinate(const Place& place, int64_t k) const;

  const SumModel* model_;
  const Source* source_;
  std::string name_;
  std::optional<TensorRef> tensor_;
  Arrangement arrangement_;
  // For a convolution's operand, its axes that are N, C and then the spatial
  // ones.
  Shape channels_first_;
  // For a packed scale, its words as float32.
  std::vector<float> unpacked_;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_SOURCE_INPUT_H_
