// Reads a capture: a MatMul's inputs, with the result that a device gave.

#ifndef NPUREF_GOLDEN_CALIBRATION_CAPTURE_H_
#define NPUREF_GOLDEN_CALIBRATION_CAPTURE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

// What a device gave for d = bias + a b, all as plain float32.
struct Capture {
  // Reads a folder of probes with their outputs, or a file with the tensors a
  // [M, K], b [K, N], float32 d [M, N] and perhaps bias [N]. Of a file, the
  // last quarter of the rows is held out.
  static absl::StatusOr<std::vector<Capture>> Read(const std::string& path);

  const float* a_row(int64_t row) const { return a.data() + row * depth; }

  DataType a_type;
  DataType b_type;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // Rows from this one on are for checking a fit, not for finding one.
  int64_t first_held_out;
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> bias;
  std::vector<float> d;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CALIBRATION_CAPTURE_H_
