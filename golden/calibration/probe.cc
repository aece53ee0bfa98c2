#include "npuref/golden/calibration/probe.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "nlohmann/json.hpp"
#include "npuref/base/float_mode.h"
#include "npuref/base/status.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/kernels/random.h"
#include "npuref/ops/gemm/unit.h"

namespace npuref {
namespace {

constexpr int64_t kSide = 32;  // M and N.

enum class Kind : uint8_t {
  // Like sizes throughout: every block rounds, which shows where blocks end.
  kDense,
  // Two large products cancel and leave what alignment kept of the small ones.
  kCancelling,
  // A few terms far apart: whether the small one survives shows in the
  // rounding.
  kSparse,
};

struct Probe {
  std::string_view name;
  Kind kind;
  int64_t depth;
  // How far from 0 exponents go, as far as the type allows.
  int reach;
};

constexpr Probe kProbes[] = {{"fit_cancelling", Kind::kCancelling, 32, 28},
                             {"fit_sparse", Kind::kSparse, 32, 28},
                             {"fit_dense", Kind::kDense, 576, 2},
                             {"check_dense", Kind::kDense, 320, 4},
                             {"check_sparse", Kind::kSparse, 64, 12},
                             {"check_cancelling", Kind::kCancelling, 96, 12}};

class ProbeValues {
 public:
  ProbeValues(const Probe& probe, DataType type)
      : a(kSide * probe.depth),
        b(probe.depth * kSide),
        bias(kSide),
        key_(StreamKey(0, probe.name)),
        depth_(probe.depth),
        // Float32 inputs get tf32's bits, so that it cannot matter whether the
        // device rounds them.
        fraction_bits_(std::min(PrecisionOf(type).fraction_bits, 10)),
        reach_(std::min(probe.reach, -PrecisionOf(type).min_exponent)) {
    for (float& x : b) x = Value(-reach_, reach_, fraction_bits_);
    for (float& x : bias)
      x = Below(2) == 0
              ? 0
              : Value(-2 * reach_,
                      probe.kind == Kind::kCancelling ? 0 : 2 * reach_, 23);
    for (int64_t row = 0; row < kSide; ++row) {
      const int64_t terms = probe.kind == Kind::kDense ? depth_ : 1 + row % 3;
      // Early rows keep their terms close together, within one short block.
      const int64_t window = probe.kind == Kind::kDense
                                 ? depth_
                                 : std::min<int64_t>(depth_, 4 << row / 6);
      for (int64_t i = 0; i < terms; ++i) {
        a[row * depth_ + (terms == depth_ ? i : Below(window))] =
            Value(-reach_, reach_, fraction_bits_);
      }
      if (probe.kind != Kind::kCancelling) continue;
      a[row * depth_] = Value(0, reach_, fraction_bits_);
      a[row * depth_ + 1] = -a[row * depth_];
    }
    for (int64_t j = 0; j < kSide && probe.kind == Kind::kCancelling; ++j)
      b[j] = b[kSide + j] = Value(0, reach_, fraction_bits_);
  }

  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> bias;

 private:
  int64_t Below(int64_t limit) {
    if (used_ % kRandomGroup == 0)
      RandomWords(key_, used_, kRandomGroup, words_);
    return words_[used_++ % kRandomGroup] * limit >> 32;
  }

  // A normal number of either sign, since devices differ on subnormals.
  float Value(int lowest, int highest, int fraction_bits) {
    const auto exponent =
        static_cast<int>(lowest + Below(highest - lowest + 1));
    const auto significand =
        static_cast<float>((1 << fraction_bits) + Below(1 << fraction_bits));
    return std::ldexp(Below(2) == 0 ? significand : -significand,
                      exponent - fraction_bits);
  }

  const uint64_t key_;
  const int64_t depth_;
  const int fraction_bits_;
  const int reach_;
  uint32_t words_[kRandomGroup] = {};
  int64_t used_ = 0;
};

absl::Status AddInput(GoldenWriter& writer, const GoldenName& name,
                      const std::vector<float>& values, const Shape& shape,
                      DataType type, const Storage& storage) {
  NPUREF_ASSIGN_OR_RETURN(
      const TensorRef plain,
      TensorRef::Of({DataType::kFloat32, shape,
                     reinterpret_cast<const std::byte*>(values.data())}));
  NPUREF_ASSIGN_OR_RETURN(const Layout layout,
                          Layout::Make(type, shape, storage));
  NPUREF_ASSIGN_OR_RETURN(const Tensor stored, Tensor::Copy(plain, layout));
  return writer.Add(name, stored.ref());
}

}  // namespace

absl::StatusOr<std::vector<std::string>> WriteProbes(
    const std::string& folder, const ProbeOptions& options) {
  const DataType type = options.type;
  if (!IsFloatFactor(type) || type == DataType::kHiFloat8)
    return Invalid("probes are of the floats that MatMul takes, not of ",
                   Name(type));
  const DefaultFloatMode float_mode;
  OutputFolder output;
  NPUREF_RETURN_IF_ERROR(output.Open(folder));
  GoldenWriter writer(output);
  writer.header()["op"] = "probe";
  NPUREF_ASSIGN_OR_RETURN(
      const Layout out,
      Layout::Make(DataType::kFloat32, {kSide, kSide}, options.out));
  std::vector<std::string> awaited;
  for (const Probe& probe : kProbes) {
    const ProbeValues values(probe, type);
    const std::string name(probe.name);
    NPUREF_RETURN_IF_ERROR(AddInput(writer, {"a", Role::kInput, name}, values.a,
                                    {kSide, probe.depth}, type, options.a));
    NPUREF_RETURN_IF_ERROR(AddInput(writer, {"b", Role::kInput, name}, values.b,
                                    {probe.depth, kSide}, type, options.b));
    NPUREF_RETURN_IF_ERROR(AddInput(writer, {"bias", Role::kInput, name},
                                    values.bias, {kSide}, DataType::kFloat32,
                                    {}));
    const GoldenName result = {"y", Role::kOutput, name};
    writer.Announce(result, out);
    awaited.push_back(result.File());
  }
  NPUREF_RETURN_IF_ERROR(writer.Finish());
  NPUREF_RETURN_IF_ERROR(output.Commit());
  return awaited;
}

}  // namespace npuref
