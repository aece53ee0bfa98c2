#include "npuref/diagnosis/inference/file_values.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <numeric>

#include "npuref/base/job.h"
#include "npuref/kernels/cast.h"
#include "npuref/verdict/element.h"

namespace npuref {

FileValues::FileValues(DataType type, Bytes bytes)
    : type_(type), bytes_(bytes), size_(std::ssize(bytes) * 8 / Bits(type)) {
  if (Bits(type) > 16 || Info(type).kind == TypeKind::kOpaque) return;
  by_code_.resize(size_t{1} << Bits(type));
  const auto decode = [&](auto codes) {
    std::iota(codes.begin(), codes.end(), 0);
    CastElements({type, DataType::kFloat32},
                 reinterpret_cast<const std::byte*>(codes.data()),
                 std::ssize(codes),
                 reinterpret_cast<std::byte*>(by_code_.data()));
  };
  if (Bits(type) == 16) {
    decode(std::vector<uint16_t>(by_code_.size()));
  } else {
    decode(std::vector<uint8_t>(by_code_.size()));
  }
}

double FileValues::At(int64_t place) const {
  if (place < 0 || place >= size_) return 0;
  if (type_ == DataType::kFloat32) {
    float value = 0;
    std::memcpy(&value, &bytes_[4 * place], 4);
    return value;
  }
  if (by_code_.empty()) return ElementNumber(type_, bytes_, place);
  const auto byte = [&](int64_t index) {
    return static_cast<size_t>(bytes_[index]);
  };
  if (Bits(type_) == 4)
    return by_code_[byte(place / 2) >> (place % 2 * 4) & 0xF];
  return by_code_[Bits(type_) == 8
                      ? byte(place)
                      : byte(2 * place) | byte(2 * place + 1) << 8];
}

void FileValues::Find(double value, double slack,
                      absl::FunctionRef<bool(int64_t)> visit) const {
  LeaveIfStopped();
  double chunk[kNumberChunk];
  for (int64_t first = 0; first < size_; first += kNumberChunk) {
    const int64_t count = std::min(kNumberChunk, size_ - first);
    ElementNumbers(type_, bytes_, first, count, chunk);
    for (int64_t i = 0; i < count; ++i) {
      if (std::fabs(chunk[i] - value) <= slack && visit(first + i)) return;
    }
  }
}

double FileValues::Surprise(double value, double slack) const {
  constexpr int64_t kProbes = 512;
  // A large prime, so that the probes follow no row.
  constexpr int64_t kStep = 2'654'435'761;
  double matches = 1;
  for (int64_t probe = 0; probe < kProbes; ++probe) {
    if (std::fabs(At(probe * kStep % std::max<int64_t>(size_, 1)) - value) <=
        slack)
      ++matches;
  }
  return std::log2((kProbes + 1) / matches);
}

}  // namespace npuref
