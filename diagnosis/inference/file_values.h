// A tensor's storage as the numbers that a kernel would find there, padding
// included.

#ifndef NPUREF_DIAGNOSIS_INFERENCE_FILE_VALUES_H_
#define NPUREF_DIAGNOSIS_INFERENCE_FILE_VALUES_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "npuref/base/buffer.h"
#include "npuref/base/data_type.h"

namespace npuref {

// It refers to the bytes. The caller holds a DefaultFloatMode.
class FileValues {
 public:
  FileValues(DataType type, Bytes bytes);

  // In elements.
  int64_t size() const { return size_; }

  // A place outside the file holds zero.
  double At(int64_t place) const;

  // Visits the places that hold `value`, give or take `slack`, in rising order,
  // until `visit` returns true.
  void Find(double value, double slack,
            absl::FunctionRef<bool(int64_t)> visit) const;

  // How many bits it says that a place holds `value`: 0 if all do, and up to 9
  // if hardly any does.
  double Surprise(double value, double slack) const;

 private:
  DataType type_;
  Bytes bytes_;
  int64_t size_;
  // For types of up to 16 bits, the number that each code stands for.
  std::vector<float> by_code_;
};

}  // namespace npuref

#endif  // NPUREF_DIAGNOSIS_INFERENCE_FILE_VALUES_H_
