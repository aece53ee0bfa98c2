// A checked call of MatMul: whole, rank by rank, and with its backward pass.

#ifndef NPUREF_CATALOG_BOUND_MATMUL_H_
#define NPUREF_CATALOG_BOUND_MATMUL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/catalog/problem.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/matmul_backward.h"
#include "npuref/ops/matmul_plan.h"
#include "npuref/ops/matmul_ranks.h"

namespace npuref {

// Everything but the tensors and the output. Errors go to the field's document.
MatMulOptions ReadMatMulOptions(const JsonField& options);

// Without a strategy, for one rank.
absl::StatusOr<MatMulPlan> PlanOf(const Shape& a, const Shape& b,
                                  const MatMulOptions& options);

class BoundMatMul : public Problem {
 public:
  // The places of its ports. The scales are in the order of kScaleFields.
  static constexpr size_t kA = 0;
  static constexpr size_t kB = 1;
  static constexpr size_t kBias = 2;
  static constexpr size_t kFirstScale = 3;
  static constexpr size_t kGrad = kFirstScale + std::size(kScaleFields);
  static constexpr size_t kY = 0;
  static constexpr size_t kDa = 1;
  static constexpr size_t kDb = 2;

  static absl::StatusOr<std::unique_ptr<Problem>> Bind(const Call& call);

  BoundMatMul(std::vector<Layout> outputs, MatMulOptions options,
              MatMulShapes shapes, std::optional<MatMulPlan> plan)
      : Problem(std::move(outputs)),
        options_(std::move(options)),
        shapes_(std::move(shapes)),
        plan_(std::move(plan)) {}

  absl::StatusOr<std::vector<Tensor>> Run(Inputs inputs,
                                          ThreadPool* pool) const override;
  absl::Status Describe(Inputs inputs, Json& manifest) const override;
  absl::StatusOr<std::optional<Derivation>> Derive(
      Inputs inputs, const ResultPart& result) const override;
  std::optional<ProductForm> product() const override;

  int64_t ranks() const override {
    return options_.distribution ? plan_->devices() : 0;
  }
  bool joins_ranks() const override { return true; }
  std::optional<Slice> PartFor(size_t port, int64_t rank) const override;
  absl::Status RunRanks(Inputs inputs, std::span<const int64_t> wanted,
                        RankSink sink, ThreadPool* pool) const override;

 private:
  bool has_backward() const { return outputs().size() > 1; }
  void WarnOfIdleOptions(const Call& call);

  // With the bias and the scales.
  MatMulOptions OptionsWith(Inputs inputs) const;
  // `options` must outlive it.
  absl::StatusOr<MatMulGradient> Gradient(size_t port, Inputs inputs,
                                          const MatMulOptions& options,
                                          ThreadPool* pool) const;
  absl::StatusOr<std::optional<Derivation>> DeriveGradient(
      Inputs inputs, const ResultPart& result) const;

  // For ranks that compute the same slice of the output.
  absl::Status RunGroup(Inputs inputs, const MatMulRanks& ranks,
                        const std::vector<int64_t>& members,
                        RankSink sink) const;
  absl::Status GiveInput(size_t port, const TensorRef& whole,
                         const MatMulRanks& ranks, int64_t rank,
                         RankSink sink) const;
  absl::Status RunGradient(size_t port, Inputs inputs,
                           std::span<const int64_t> wanted, RankSink sink,
                           ThreadPool* pool) const;

  // Without tensors.
  const MatMulOptions options_;
  const MatMulShapes shapes_;
  // Only with a strategy or a backward pass.
  const std::optional<MatMulPlan> plan_;
};

}  // namespace npuref

#endif  // NPUREF_CATALOG_BOUND_MATMUL_H_
