// The kernels that make or change numbers, one element at a time.

#include <algorithm>
#include <bit>
#include <cmath>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/kernels/cast.h"
#include "npuref/kernels/random.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/selftest/oracle/random.h"
#include "npuref/selftest/trial.h"

namespace npuref {
namespace {

// CastElements has 4-bit elements one to a byte.
DataType Container(DataType type) {
  return Bits(type) == 4 ? DataType::kUint8 : type;
}

// Any bits, a special value, or a number with few bits, which is often a tie.
uint64_t AnyElement(Trial& trial, DataType type) {
  const int64_t kind = trial.Between(0, 7);
  if (kind < 3) return trial.Word() >> (64 - Bits(type));
  const auto whole = static_cast<oracle::Real>(trial.Between(-4100, 4100));
  const oracle::Real value =
      kind == 3 ? trial.Pick({0.0F, -0.0F, INFINITY, -INFINITY, NAN, 65520.0F,
                              0x1p-149F})
                : std::ldexp(whole, static_cast<int>(trial.Between(-26, 6)));
  return oracle::Encode(type, value) & ~uint64_t{0} >> (64 - Bits(type));
}

absl::Status CheckCast(Trial& trial, const Cast& cast) {
  constexpr int64_t kCount = 37;  // Whole vectors, and a tail.
  const DataType from = Container(cast.from);
  const DataType to = Container(cast.to);
  std::vector<std::byte> in(ByteSize(from, kCount));
  std::vector<std::byte> want(ByteSize(to, kCount) + kMargin, std::byte{0xA5});
  for (int64_t i = 0; i < kCount; ++i) {
    const uint64_t bits = AnyElement(trial, cast.from);
    oracle::Put(from, in, i, bits);
    oracle::Put(to, want, i,
                oracle::Cast(cast.from, cast.to, bits, cast.options) &
                    ~uint64_t{0} >> (64 - Bits(cast.to)));
  }
  std::vector<std::byte> got(want.size(), std::byte{0xA5});
  CastElements(cast, in.data(), kCount, got.data());
  return trial.Expect(
      absl::StrCat(Name(cast.from), " to ", Name(cast.to), " by ",
                   Name(cast.options.rounding),
                   cast.options.saturate ? ", saturating," : ""),
      got, want);
}

}  // namespace

absl::Status CheckCasts(Trial& trial) {
  for (const TypeInfo& from : kTypes) {
    for (const TypeInfo& to : kTypes) {
      if (from.kind == TypeKind::kOpaque || to.kind == TypeKind::kOpaque)
        continue;
      NPUREF_RETURN_IF_ERROR(CheckCast(trial, {from.type, to.type}));
      // The two types that all others are rounded from get every mode.
      const bool wide =
          from.type == DataType::kFloat32 || from.type == DataType::kFloat64;
      const int64_t first = wide ? 1 : trial.Between(1, 11);
      for (int64_t mode = first; mode <= (wide ? 11 : first); ++mode) {
        NPUREF_RETURN_IF_ERROR(
            CheckCast(trial, {from.type,
                              to.type,
                              {static_cast<Rounding>(mode % 6), mode >= 6}}));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRandom(Trial& trial) {
  constexpr int64_t kCount = 3 * kRandomGroup;
  for (const int64_t first : {int64_t{0}, (int64_t{1} << 34) - kRandomGroup}) {
    const uint64_t key = trial.Word();
    uint32_t got[kCount];
    uint32_t want[kCount];
    const auto expect = [&](std::string_view what) {
      return trial.Expect(what, std::as_bytes(std::span(got)),
                          std::as_bytes(std::span(want)));
    };
    RandomWords(key, first, kCount, got);
    for (int64_t i = 0; i < kCount; ++i)
      want[i] = oracle::Philox(key, (first + i) / 4)[i % 4];
    NPUREF_RETURN_IF_ERROR(expect("Philox"));
    WordsToUniform(-0.3F, 1.7F, kCount, got);
    for (uint32_t& word : want)
      word = std::bit_cast<uint32_t>(
          -0.3F + 1.7F * (static_cast<float>(word >> 8) / 0x1p24F));
    NPUREF_RETURN_IF_ERROR(expect("a uniform float"));
  }
  return absl::OkStatus();
}

}  // namespace npuref
