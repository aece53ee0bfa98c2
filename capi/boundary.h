// What every function of the C ABI does at its edge: check pointers, read
// options, and turn errors and exceptions into status codes.

#ifndef NPUREF_CAPI_BOUNDARY_H_
#define NPUREF_CAPI_BOUNDARY_H_

#include <initializer_list>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "npuref/capi/c_api.h"
#include "npuref/golden/compare.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

struct npuref_tensor {
  npuref::SharedTensor shared;
  // Written when it is first asked for, which most results never are.
  mutable std::once_flag described;
  mutable std::string description;
};

namespace npuref::capi {

// Fails, naming it, if one of the `needed` pointers is null. Otherwise runs
// `body`.
npuref_status Guarded(
    std::initializer_list<std::pair<const char*, const void*>> needed,
    absl::FunctionRef<absl::Status()> body);

absl::StatusOr<Shape> ShapeOf(const int64_t* shape, size_t rank);
absl::StatusOr<Bytes> BytesAt(const void* data, size_t size);
absl::Status CheckThreads(int threads);

// An object that has no keys but these. Check its status() after reading it.
absl::StatusOr<JsonField> ParseOptions(
    const char* text, const std::vector<std::string_view>& keys);

// The storage keys but "format", and `more`.
std::vector<std::string_view> FormatOptionKeys(
    std::vector<std::string_view> more = {});

// Fails on a null or repeated name, and on a null tensor.
absl::StatusOr<std::map<std::string, TensorRef>> ByName(
    const npuref_named_tensor* tensors, size_t count);

npuref_tensor* NewTensor(SharedTensor shared);

npuref_report* NewReport(const Comparison& result);

}  // namespace npuref::capi

#endif  // NPUREF_CAPI_BOUNDARY_H_
