// What the entries of the vendor's products share: the plan that says what each
// port is to a FusedProduct, and the options that they have in common.

#ifndef NPUREF_CATALOG_VENDOR_PRODUCT_H_
#define NPUREF_CATALOG_VENDOR_PRODUCT_H_

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/common_options.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/ops/fused_product.h"

namespace npuref {

struct ProductPlan {
  // Reads the unit, and the two options that say whether an operand is
  // transposed. Fails if a port that we refuse is given.
  static absl::StatusOr<ProductPlan> Of(const Call& call,
                                        std::vector<ProductInput> inputs,
                                        std::string_view transpose_a,
                                        std::string_view transpose_b);

  // The product of these tensors, which may be parts of the call's own.
  FusedProduct With(Inputs tensors, DataType out_type) const;

  // For tensors of the shapes of `whole`.
  ProductForm FormOf(const FusedProduct& whole) const;

  absl::Status Describe(const FusedProduct& product, Json& manifest) const;

  // By port.
  std::vector<ProductInput> inputs;
  // It has every option, and stand-ins for the operands.
  FusedProduct prototype;
};

// The problem of an operator that is one product.
absl::StatusOr<std::unique_ptr<Problem>> BindOneProduct(const Call& call,
                                                        const ProductPlan& plan,
                                                        DataType default_type);

// Gives a tensor to the field of the options that `kind` names, if they have
// one.
void SetProductInput(ProductInput kind, const TensorRef& tensor,
                     MatMulOptions& options);

// Fails if the call has an input that is kRefused.
absl::Status CheckRefusedInputs(const Call& call,
                                std::span<const ProductInput> inputs);

// Reads "enable_hf32" and "offset_x". The vendor rounds ties away from zero,
// and `precision` says to how many bits.
void ReadHf32(const JsonField& options, std::string_view precision,
              MatMulOptions& product);

// The vendor's cast to an output: narrow types saturate.
CastOptions VendorCast(DataType type);

// Of a product of narrow operands: bfloat16 if a scale or the bias is that, and
// otherwise float16.
DataType DequantisedType(const Call& call);

// An output that has the elements of a contraction in another shape, or in its
// own.
Derivation ForWholeOutput(Derivation derivation, const Shape& output);

void ReadAntiquantGroupSize(const JsonField& options, MatMulOptions& product);

inline constexpr Option kTransposeXOption =
    SwitchOption("transpose_x", "x is stored as [K, M]");
inline constexpr Option kTransposeWeightOption =
    SwitchOption("transpose_weight", "The weight is stored as [N, K]");
inline constexpr Option kAntiquantGroupOption =
    ValueOption("antiquant_group_size", Option::kInteger,
                "The rows of the weight that share a scale", "0, for all");
inline constexpr Option kDequantisedTypeOption =
    ValueOption("dtype", Option::kType, "The type of y",
                "bfloat16 if an input is that, and otherwise float16");
inline constexpr Option kHf32Option =
    SwitchOption("enable_hf32", "Round float32 operands to hf32 first");
inline constexpr Option kFloat16Option = SwitchOption(
    "use_fp16",
    "Cast float32 operands to float16 first, as cubeMathType 2 does");
inline constexpr Option kOffsetXOption =
    ValueOption("offset_x", Option::kInteger, "Only 0 is computed", "0");
inline constexpr Port kOffsetWPort =
    OptionalPort("offset_w", "It must be left out");

}  // namespace npuref

#endif  // NPUREF_CATALOG_VENDOR_PRODUCT_H_
