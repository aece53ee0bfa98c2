// Finds how often a device counted each k, by regressing its errors on the
// products.
//
// No block size is guessed. K starts as one run, and is cut wherever the errors
// that are left follow a stretch of the products. So the unknowns are few at
// any K. Weights that repeat, as when every other block is lost, are fitted by
// k modulo a period.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_K_WEIGHTS_H_
#define NPUREF_DIAGNOSIS_INFERENCE_K_WEIGHTS_H_

#include <cstdint>
#include <vector>

namespace npuref {

// One output, in any unit that its parts share.
struct ProductsAndError {
  std::vector<double> products;
  double start = 0;
  // The device's sum less the true one.
  double error = 0;
};

struct KWeights {
  // For each k. 1 is right, 0 dropped and 2 counted twice. They are not
  // rounded.
  std::vector<double> of_k;
  double of_start = 1;
  // The share of the errors' squares that they leave.
  double left_over = 1;
  // For each k, whether the outputs would have shown a weight that is off by
  // one.
  std::vector<bool> is_visible;
};

// It needs at least four outputs, with equally many products.
KWeights FitKWeights(std::vector<ProductsAndError> outputs);

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_K_WEIGHTS_H_
