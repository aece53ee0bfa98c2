// Finds the matrix units that reproduce a device's results bit for bit.

#ifndef NPUREF_GOLDEN_CALIBRATION_CALIBRATE_H_
#define NPUREF_GOLDEN_CALIBRATION_CALIBRATE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"

namespace npuref {

struct Calibration {
  // The unit texts that reproduce every value, the held-out ones too.
  std::vector<std::string> units;
  int64_t fitted_values = 0;
  int64_t held_out_values = 0;
  // Plain units that reproduced the fitted values, and then failed on the
  // others.
  int64_t refuted = 0;

  // If `units` is empty: the best unit found, and its share of bit-equal
  // values.
  std::string nearest;
  double nearest_share = 0;
};

// Finds the units that a device's outputs come from. Each path is a folder that
// WriteProbes made, with the outputs added, or a file of tensors a, b, bias and
// d.
absl::StatusOr<Calibration> Calibrate(const std::vector<std::string>& paths,
                                      ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CALIBRATION_CALIBRATE_H_
