// Writes MatMul inputs whose results tell matrix units apart.

#ifndef NPUREF_GOLDEN_CALIBRATION_PROBE_H_
#define NPUREF_GOLDEN_CALIBRATION_PROBE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/data_type.h"
#include "npuref/layout/storage.h"

namespace npuref {

struct ProbeOptions {
  DataType type = DataType::kFloat16;
  Storage a;
  Storage b;
  Storage out;
};

// Writes small MatMuls whose float32 results tell units apart, one to a
// subfolder, and returns the names of the files that the device is to add.
// Those in a subfolder named check_* are random, for Calibrate to test its
// answer on.
absl::StatusOr<std::vector<std::string>> WriteProbes(
    const std::string& folder, const ProbeOptions& options = {});

}  // namespace npuref

#endif  // NPUREF_GOLDEN_CALIBRATION_PROBE_H_
