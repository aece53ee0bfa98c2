// Compares device outputs with goldens, bit for bit. The one exception is NaN,
// whose payload no device promises: any NaN matches any other. Padding is no
// part of the verdict, and is counted apart.

#ifndef NPUREF_GOLDEN_COMPARE_H_
#define NPUREF_GOLDEN_COMPARE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"

namespace npuref {

struct Mismatch {
  Shape coordinate;  // Logical.
  int64_t byte_offset;
  // As "1.5 (0x3e00)".
  std::string golden;
  std::string actual;
};

struct Comparison {
  // The file within a golden folder, if it came from one.
  std::string file;
  int64_t elements = 0;
  int64_t mismatches = 0;
  int64_t padding_mismatches = 0;
  // Up to ten, in logical order.
  std::vector<Mismatch> first;
};

// `actual` is stored as `golden` is, which must not be a window. Fails with
// InvalidArgument if its size is another.
absl::StatusOr<Comparison> Compare(const TensorRef& golden, Bytes actual,
                                   ThreadPool* pool = nullptr);

// Compares the outputs of a golden folder with the files of the same names,
// with or without "output/", in `actual`. If that has any rank's folder, it
// needs every rank's results; otherwise the whole ones. Other outputs count if
// they are there.
absl::StatusOr<std::vector<Comparison>> CompareFolders(
    const std::string& golden, const std::string& actual,
    ThreadPool* pool = nullptr);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_COMPARE_H_
