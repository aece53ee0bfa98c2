// How one box of an output follows from the inputs. The rules derive their
// limits from it, and the diagnosis reads its terms.

#ifndef NPUREF_OPS_DERIVATION_H_
#define NPUREF_OPS_DERIVATION_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/gemm/contraction.h"

namespace npuref {

// The tensor that is judged: all of a result, or a rank's slice of it.
struct OutputPart {
  // Fails unless it lies within a result of this shape.
  absl::StatusOr<Slice> BoxIn(const Shape& result) const;

  DataType type;
  Shape shape;
  // Empty for the whole result.
  Shape offset;
};

// It refers to the operands' memory.
struct Derivation {
  static Derivation OfProducts(Contraction sums,
                               std::vector<TensorRef> operands,
                               const Slice& box, bool names_unit);

  bool SumsFloats() const { return products && products->SumsFloats(); }
  // Whether correct devices may differ in the output's bits.
  bool MayRound() const { return products && products->MayRound(); }
  bool IsMatrixProduct() const { return products && !products->pixels; }
  DataType input_type() const { return operands[0].layout.type(); }

  // For an operator that follows the products: call ThenCast with the type of
  // its output, after one of the other two unless it only casts. `addend`
  // broadcasts to the whole result.
  absl::Status ThenAdd(const TensorRef& addend, const Shape& result);
  void ThenLeakyRelu(float slope);
  void ThenCast(DataType type, CastOptions options);

  // For a sum of products. Otherwise each output is the sum of the operands'
  // elements or, with `over_ranks`, of the one operand's first axis.
  std::optional<Contraction> products;
  bool over_ranks = false;
  std::vector<TensorRef> operands;
  // Within the whole result.
  Slice box;
  // The output's.
  CastOptions cast;
  // Whether the case says how its products are summed.
  bool names_unit = false;
  // Others that are as right, where devices are known to differ.
  std::vector<Derivation> alternatives;

  // Some outputs are not one contraction, or not of its shape. Each piece then
  // derives the elements of a box, in row-major order, and the fields above are
  // empty. Elements outside all pieces are not judged.
  struct Piece;
  std::optional<std::vector<Piece>> pieces;

 private:
  // Makes the output's cast a step on the way.
  void CastOnTheWay();
};

struct Derivation::Piece {
  // Within the tensor that is judged.
  Slice place;
  Derivation derivation;
};

}  // namespace npuref

#endif  // NPUREF_OPS_DERIVATION_H_
