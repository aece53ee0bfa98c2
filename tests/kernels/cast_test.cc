#include "npuref/kernels/cast.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "npuref/base/text.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;
using Words = std::vector<uint64_t>;

NPUREF_SUITE_ON_EVERY_TARGET(CastTest);

Words Kernel(const Cast& cast, const Words& values) {
  const int from = std::max(Bits(cast.from) / 8, 1);
  const int to = std::max(Bits(cast.to) / 8, 1);
  ByteVector packed(values.size() * from);
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&packed[i * from], &values[i], from);
  const GuardedBuffer src(packed);
  const GuardedBuffer dst(ByteVector(values.size() * to));
  CastElements(cast, src.bytes().data(), std::ssize(values),
               dst.bytes().data());
  Words results(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&results[i], &dst.bytes()[i * to], to);
  return results;
}

uint64_t One(const Cast& cast, uint64_t bits) {
  return Kernel(cast, {bits})[0];
}

uint64_t BitsOf(float x) { return std::bit_cast<uint32_t>(x); }

// Every value of a narrow type. Of a wide one, values with few bits set or
// clear, which are the ties and the edges of every narrower type.
Words Sources(DataType type) {
  Words values;
  if (Bits(type) <= 16) {
    for (uint64_t bits = 0; bits >> Bits(type) == 0; ++bits)
      values.push_back(bits);
    return values;
  }
  Random random(Bits(type));
  const uint64_t mask = ~uint64_t{0} >> (64 - Bits(type));
  for (int i = 0; i < 6001; ++i) {
    uint64_t bits = random.Word() & mask;
    if (!IsFloat(type)) bits >>= random.Between(0, Bits(type) - 1);
    if (IsFloat(type) && !random.OneIn(4)) {
      const int64_t reach = random.Pick({4, 30, 70, 160});
      const auto exponent = static_cast<int>(random.Between(-reach, reach));
      bits = oracle::Encode(
          type,
          std::ldexp(static_cast<oracle::Real>(random.Word()), exponent - 63));
    }
    bits &= ~uint64_t{0} << random.Between(0, Bits(type) - 8);
    bits += random.Between(-1, 1);
    if (random.OneIn(2))
      bits = IsFloat(type) ? bits ^ (mask ^ mask >> 1) : -bits;
    values.push_back(bits & mask);
  }
  for (const oracle::Real edge : {0.0L, 1e400L, 65504.0L, 65520.0L, 448.0L,
                                  464.0L, 0x1p31L, 0x1p63L, 0x1p64L}) {
    for (const int64_t step : {-1, 0, 1}) {
      values.push_back((oracle::Encode(type, edge) + step) & mask);
      values.push_back((oracle::Encode(type, -edge) + step) & mask);
    }
  }
  return values;
}

void CheckOnEveryTarget(const Cast& cast, const Words& sources) {
  Words want;
  for (const uint64_t bits : sources)
    want.push_back(oracle::Cast(cast.from, cast.to, bits, cast.options));
  for (const std::string& target : SimdTargets()) {
    ASSERT_OK(UseSimdTarget(target));
    const Words got = Kernel(cast, sources);
    const size_t i = std::ranges::mismatch(got, want).in1 - got.begin();
    ASSERT_EQ(i, got.size())
        << target << ": " << Name(cast.from) << " to " << Name(cast.to) << ", "
        << Name(cast.options.rounding)
        << (cast.options.saturate ? ", saturating" : "") << std::hex << ": "
        << sources[i] << " gave " << got[i] << ", not " << want[i];
  }
}

class CastFromTest : public ::testing::TestWithParam<int> {};
std::vector<int> CastableTypes() {
  std::vector<int> types;
  for (const TypeInfo& info : kTypes) {
    if (info.kind != TypeKind::kOpaque)
      types.push_back(static_cast<int>(info.type));
  }
  return types;
}

INSTANTIATE_TEST_SUITE_P(Each, CastFromTest,
                         ::testing::ValuesIn(CastableTypes()),
                         [](const auto& test) {
                           return std::string(kTypes[test.param].name);
                         });

TEST_P(CastFromTest, MatchesTheOracleToEveryTypeInEveryMode) {
  const DataType from = kTypes[GetParam()].type;
  const Words sources = Sources(from);
  for (const TypeInfo& to : kTypes) {
    if (to.kind == TypeKind::kOpaque) continue;
    for (int mode = 0; mode < 12 && !HasFatalFailure(); ++mode) {
      CheckOnEveryTarget(
          {from, to.type, {static_cast<Rounding>(mode / 2), mode % 2 == 1}},
          sources);
    }
  }
}

TEST_P(CastTest, GivesTheDocumentedValues) {
  const struct {
    uint64_t source;
    DataType to;
    Words by_mode;  // rint, floor, ceil, round, trunc, odd
  } rows[] = {
      {BitsOf(2.5F), kInt8, {2, 2, 3, 3, 2, 3}},
      {BitsOf(3.5F), kInt8, {4, 3, 4, 4, 3, 3}},
      {BitsOf(-2.5F), kInt8, {0xFE, 0xFD, 0xFE, 0xFD, 0xFE, 0xFD}},
      {BitsOf(-0.25F), kInt8, {0, 0xFF, 0, 0, 0, 0xFF}},
      {0x3F801000, kFloat16, {0x3C00, 0x3C00, 0x3C01, 0x3C01, 0x3C00, 0x3C01}},
      {0x3F803000, kFloat16, {0x3C02, 0x3C01, 0x3C02, 0x3C02, 0x3C01, 0x3C01}},
      {0x33000000, kFloat16, {0, 0, 1, 1, 0, 1}},
      {0x477FF000, kFloat16, {0x7C00, 0x7BFF, 0x7C00, 0x7C00, 0x7BFF, 0x7BFF}},
      {0xC7C35000, kFloat16, {0xFC00, 0xFC00, 0xFBFF, 0xFC00, 0xFBFF, 0xFBFF}},
      {0xC0490FDB, kBFloat16, {0xC049, 0xC04A, 0xC049, 0xC049, 0xC049, 0xC049}},
      {0x43E80000, kFloat8E4M3Fn, {0x7E, 0x7E, 0x7F, 0x7F, 0x7E, 0x7E}},
  };
  for (const auto& row : rows) {
    for (int mode = 0; mode < 6; ++mode) {
      EXPECT_EQ(
          One({kFloat32, row.to, {static_cast<Rounding>(mode)}}, row.source),
          row.by_mode[mode])
          << std::hex << row.source << " in mode " << mode;
    }
  }
}

TEST_P(CastTest, ReadsHiFloat8AsItsManualDoes) {
  EXPECT_EQ(
      Kernel({kHiFloat8, kFloat32},
             {0x01, 0x18, 0x08, 0x2E, 0x6E, 0x6F, 0xEF, 0x80}),
      (Words{BitsOf(0x1p-22F), BitsOf(0.5F), BitsOf(1), BitsOf(14),
             BitsOf(32768), BitsOf(INFINITY), BitsOf(-INFINITY), 0x7FC00000}));
}

TEST(CastNanTest, FindsALoneNanAnywhereInARun) {
  for (const auto [narrow, nan] :
       {std::pair(kFloat16, 0x7C01), std::pair(kBFloat16, 0xFF81)}) {
    for (int at = 0; at < 70; ++at) {
      Words values(70, 0x3C00);
      values[at] = nan;
      CheckOnEveryTarget({narrow, kFloat32}, values);
      values[at] = 0x7FFFFFFF;
      CheckOnEveryTarget({kFloat32, narrow}, values);
    }
  }
}

TEST_P(CastTest, SaturationClampsAndTurnsNanIntoZero) {
  const Words edges = {BitsOf(257), BitsOf(INFINITY), 0xFFC00001};
  EXPECT_EQ(Kernel({kFloat32, kUint8}, edges), (Words{1, 255, 0}));
  EXPECT_EQ(Kernel({kFloat32, kUint8, {.saturate = true}}, edges),
            (Words{255, 255, 0}));
  EXPECT_EQ(Kernel({kFloat32, kFloat16}, edges),
            (Words{0x5C04, 0x7C00, 0xFE00}));
  EXPECT_EQ(Kernel({kFloat32, kFloat16, {.saturate = true}}, edges),
            (Words{0x5C04, 0x7BFF, 0}));
  EXPECT_EQ(Kernel({kFloat32, kFloat4E2M1}, edges), (Words{7, 7, 0}));
}

TEST_P(CastTest, StopsAtEveryTailLength) {
  for (size_t count = 0; count <= 70; ++count) {
    EXPECT_EQ(Kernel({kFloat32, kFloat16}, Words(count, BitsOf(1))),
              Words(count, 0x3C00));
    EXPECT_EQ(Kernel({kInt8, kFloat64}, Words(count, 2)),
              Words(count, uint64_t{1} << 62));
  }
}

}  // namespace
}  // namespace npuref
