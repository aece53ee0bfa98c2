// Packs a weight as FRACTAL_NZ float16, and multiplies by it as an H100 would.

#include <iostream>
#include <span>
#include <vector>

#include "npuref/npuref.h"

namespace {

absl::Status Run() {
  using npuref::DataType;
  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  NPUREF_ASSIGN_OR_RETURN(const auto plain,
                          npuref::Layout::Make(DataType::kFloat32, {2, 3}));
  NPUREF_ASSIGN_OR_RETURN(
      const auto tiled,
      npuref::Layout::Make(DataType::kFloat16, {2, 3}, {"FRACTAL_NZ"}));
  NPUREF_ASSIGN_OR_RETURN(
      const auto w,
      npuref::Tensor::Copy({plain, std::as_bytes(std::span(values))}, tiled));
  std::cout << w.layout().ToString() << "\n";

  NPUREF_ASSIGN_OR_RETURN(
      const auto y,
      npuref::MatMul(w.ref(), w.ref(), {.transpose_b = true, .unit = "h100"}));
  const std::vector<float> want = {14, 32, 32, 77};
  NPUREF_ASSIGN_OR_RETURN(
      const auto result,
      npuref::Compare(y.ref(), std::as_bytes(std::span(want))));
  return result.mismatches == 0 ? absl::OkStatus()
                                : absl::InternalError("the product is wrong");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  std::cout << status << "\n";
  return status.ok() ? 0 : 1;
}
