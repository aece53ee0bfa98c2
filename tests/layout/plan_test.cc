// Property tests of the planner and its kernels against the oracle.

#include "npuref/layout/plan.h"

#include <algorithm>
#include <cfenv>

#include "npuref/base/text.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/program.h"
#include "npuref/layout/tensor.h"
#include "npuref/selftest/oracle/formats.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;

NPUREF_SUITE_ON_EVERY_TARGET(PlanTest);

struct Side {
  Layout Make() const { return Layout::Make(type, shape, storage).value(); }

  DataType type;
  Shape shape;
  Storage storage;
};

// Checks every byte of the destination, which starts out as noise, as does the
// source's padding. A window of `size` is moved, by default everything.
void Check(const Side& src, const Side& dst, CastOptions options = {},
           ThreadPool* pool = nullptr, const Shape& src_start = {},
           const Shape& dst_start = {}, Shape size = {}) {
  Layout from = src.Make();
  Layout to = dst.Make();
  SCOPED_TRACE(from.ToString() + " to " + to.ToString() + ", origin " +
               src.storage.origin + ", window " + ToString(size) +
               ToString(src_start) + ToString(dst_start));
  const oracle::Placement read =
      oracle::Place(src.type, src.shape, src.storage);
  const oracle::Placement written =
      oracle::Place(dst.type, dst.shape, dst.storage);
  ASSERT_EQ(from.storage_shape(), read.storage_shape);
  ASSERT_EQ(to.storage_shape(), written.storage_shape);
  if (size.empty()) {
    size = src.shape;
  } else {
    from = from.Slice(src_start, size).value();
    to = to.Slice(dst_start, size).value();
  }
  Random random(from.byte_size());
  const GuardedBuffer in(random.Fill(from.byte_size()));
  ByteVector want = random.Fill(to.byte_size());
  const GuardedBuffer out(want);
  if (size == dst.shape) std::ranges::fill(want, std::byte{0});
  const auto index = [&](int64_t i, const Shape& start, const Shape& whole) {
    if (start.empty()) return i;
    Shape at = Unravel(i, size);
    for (int axis = 0; axis < at.size(); ++axis) at[axis] += start[axis];
    return Ravel(at, whole);
  };
  for (int64_t i = 0; i < ElementCount(size); ++i) {
    const int64_t source = read.offsets[index(i, src_start, src.shape)];
    const int64_t target = written.offsets[index(i, dst_start, dst.shape)];
    if (Bits(src.type) == 128) {
      std::memcpy(&want[target * 16], &in.bytes()[source * 16], 16);
    } else {
      const uint64_t bits = oracle::Get(src.type, in.bytes(), source);
      oracle::Put(dst.type, want, target,
                  oracle::Cast(src.type, dst.type, bits, options));
    }
  }
  const Plan plan = Plan::Make(from, to, options).value();
  ASSERT_OK(plan.Run(in.bytes(), out.bytes(), pool));
  ASSERT_TRUE(SameBytes(out.bytes(), want)) << plan.Explain();
}

void CheckBothWays(DataType type, const Shape& shape, const Storage& a,
                   const Storage& b, ThreadPool* pool = nullptr) {
  Check({type, shape, a}, {type, shape, b}, {}, pool);
  Check({type, shape, b}, {type, shape, a}, {}, pool);
}

DataType AnyWidth(Random& random) {
  return random.Pick(
      {kInt4, kInt8, kFloat16, kFloat16, kFloat32, kFloat64, kComplex128});
}

Shape AnyShape(Random& random, int rank) {
  while (true) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) {
      shape.push_back(random.Pick<int64_t>({1, 1, 2, 3, random.Between(4, 9),
                                            16, 32, random.Between(10, 40),
                                            random.Between(41, 150)}));
    }
    if (ElementCount(shape) <= 6000) return shape;
  }
}

std::string AnyOrigin(Random& random, int rank) {
  if (rank == 4) return random.Pick({"NCHW", "NHWC", "HWCN", "CHWN"});
  return rank == 5 ? random.Pick({"NCDHW", "NDHWC", "DHWCN", "DHWNC"}) : "ND";
}

int64_t AnyDivisor(Random& random, int64_t n) {
  int64_t divisor = random.Between(1, n);
  while (n % divisor != 0) ++divisor;
  return divisor;
}

// Any format and options that can store the tensor in moderate space.
Storage AnyStorage(Random& random, DataType type, const Shape& shape,
                   const std::string& origin) {
  while (true) {
    Storage storage = {AnyOrigin(random, shape.size()), origin};
    if (random.OneIn(3)) {
      storage.format =
          random.Pick({"FRACTAL_NZ", "FRACTAL_ZZ", "FRACTAL_ZN",
                       "FRACTAL_NZ_C0_2", "FRACTAL_NZ_C0_8", "ND_RNN_BIAS"});
    } else if (shape.size() == 4 && !random.OneIn(4)) {
      storage.format = random.Pick({"NC1HWC0", "NC1HWC0_C04", "FRACTAL_Z",
                                    "FRACTAL_Z", "FRACTAL_Z_C04", "C1HWNCoC0"});
    } else if (shape.size() == 5 && !random.OneIn(4)) {
      storage.format =
          random.Pick({"NDC1HWC0", "FRACTAL_Z_3D", "FRACTAL_Z_3D_TRANSPOSE"});
    }
    FormatOptions& options = storage.options;
    if (random.OneIn(4)) options.c0 = int64_t{1} << random.Between(0, 6);
    if (storage.format == "FRACTAL_ZZ" && random.OneIn(2))
      options.h0 = random.Between(1, 20);
    if (storage.format == "ND_RNN_BIAS")
      options.hidden_size = AnyDivisor(random, shape.back());
    if ((storage.format == "FRACTAL_Z" || storage.format == "FRACTAL_Z_3D") &&
        random.OneIn(2)) {
      options.groups =
          AnyDivisor(random, shape[static_cast<int>(origin.find('N'))]);
    }
    const absl::StatusOr<Layout> layout = Layout::Make(type, shape, storage);
    if (layout.ok() && layout->byte_size() < 1 << 20) return storage;
  }
}

std::pair<Side, Side> AnyPair(Random& random, DataType from, DataType to) {
  const int rank = random.Pick({1, 2, 2, 3, 4, 4, 4, 4, 5, 5});
  const Shape shape = AnyShape(random, rank);
  const std::string origin = AnyOrigin(random, rank);
  return {{from, shape, AnyStorage(random, from, shape, origin)},
          {to, shape, AnyStorage(random, to, shape, origin)}};
}

TEST_P(PlanTest, MovesAnyFormatToAnyOther) {
  Random random(1);
  for (int i = 0; i < 3000 && !HasFailure(); ++i) {
    const DataType type = AnyWidth(random);
    const auto [src, dst] = AnyPair(random, type, type);
    Check(src, dst);
  }
}

TEST_P(PlanTest, CastsInTheSamePass) {
  Random random(2);
  const auto any_type = [&] {
    return kTypes[random.Between(0, static_cast<int>(kBool))].type;
  };
  for (int i = 0; i < 1000 && !HasFailure(); ++i) {
    const DataType from = any_type();
    const auto [src, dst] = AnyPair(random, from, any_type());
    Check(src, dst,
          {static_cast<Rounding>(random.Between(0, 5)), random.OneIn(2)});
  }
}

TEST_P(PlanTest, MovesAWindowAndTouchesNothingElse) {
  Random random(3);
  for (int i = 0; i < 1500 && !HasFailure(); ++i) {
    const DataType type = AnyWidth(random);
    const auto [src, dst] = AnyPair(
        random, type, Bits(type) < 128 && random.OneIn(4) ? kFloat32 : type);
    Shape size;
    Shape from;
    Shape to;
    for (const int64_t extent : src.shape) {
      size.push_back(random.OneIn(2) ? extent : random.Between(1, extent));
      from.push_back(random.Between(0, extent - size.back()));
      to.push_back(random.Between(0, extent - size.back()));
    }
    Check(src, dst, {}, nullptr, from, to, size);
  }
}

TEST_P(PlanTest, TransposesEverySmallRectangle) {
  for (const DataType type : {kInt8, kFloat16, kFloat32, kFloat64}) {
    for (int64_t rows = 1; rows <= 35; ++rows) {
      for (int64_t columns = 1; columns <= 35 && !HasFailure(); ++columns) {
        Check({type, {1, rows, 1, columns}, {"NCHW", "NCHW"}},
              {type, {1, rows, 1, columns}, {"NHWC", "NCHW"}});
      }
    }
  }
}

TEST_P(PlanTest, PadsEachPartAndGateOfRecurrentWeights) {
  Random random(4);
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const int64_t input = random.Between(1, 40);
    const int64_t hidden = random.Between(1, 40);
    const DataType type = AnyWidth(random);
    CheckBothWays(type, {4 * hidden, input + hidden, 1, 1}, {"NCHW", "NCHW"},
                  {"FRACTAL_ZN_LSTM", "NCHW"});
    CheckBothWays(
        type,
        {2, random.Pick({input, hidden, input + hidden}),
         random.Between(1, 4) * hidden},
        {random.Pick({"ND", "FRACTAL_NZ"})},
        {"FRACTAL_ZN_RNN", "ND", {.input_size = input, .hidden_size = hidden}});
  }
}

TEST_P(PlanTest, GivesTheSameBytesOnAnyNumberOfThreads) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    CheckBothWays(kFloat32, {3, 37, 50, 51}, {"NCHW", "NCHW"},
                  {"NC1HWC0", "NCHW"}, &pool);
    CheckBothWays(kInt4, {701, 1001}, {"ND"}, {"FRACTAL_ZN"}, &pool);
    CheckBothWays(kFloat16, {1000, 1, 5, 5}, {"NCHW", "NCHW"},
                  {"FRACTAL_Z", "NCHW", {.groups = 1000}}, &pool);
  }
}

TEST_P(PlanTest, StreamsLargeOutputsPastTheCache) {
  ThreadPool pool(2);
  CheckBothWays(kFloat64, {1501, 1475}, {"ND"}, {"FRACTAL_NZ", "ND", {.c0 = 4}},
                &pool);
  Check({kFloat32, {2, 3, 401, 401}, {"NCHW", "NCHW"}},
        {kFloat32, {2, 3, 401, 401}, {"NC1HWC0", "NCHW"}});
  CheckBothWays(kFloat64, {2, 300, 47, 47}, {"NCHW", "NCHW"}, {"NHWC", "NCHW"});
  CheckBothWays(kFloat32, {1700, 1603}, {"ND"}, {"FRACTAL_NZ", "ND"});
}

// Neighbouring tiles then share cache lines, also between threads.
TEST_P(PlanTest, StreamsToADestinationThatStartsWithinALine) {
  ThreadPool pool(3);
  Random random(7);
  for (const auto& [type, shape] : {std::pair(kFloat16, Shape{1777, 3072}),
                                    std::pair(kFloat32, Shape{1040, 2560})}) {
    const Layout plain = Layout::Make(type, shape, {"ND"}).value();
    const Layout blocked = Layout::Make(type, shape, {"FRACTAL_NZ"}).value();
    for (const auto& [from, to] :
         {std::pair(plain, blocked), std::pair(blocked, plain)}) {
      const Plan plan = Plan::Make(from, to).value();
      const GuardedBuffer in(random.Fill(from.byte_size()));
      const GuardedBuffer aligned(ByteVector(to.byte_size()));
      ASSERT_OK(plan.Run(in.bytes(), aligned.bytes()));
      for (const int offset : {16, 32, 48, 4}) {
        ByteVector want(to.byte_size() + 64, std::byte{0x55});
        const GuardedBuffer out(want);
        std::ranges::copy(aligned.bytes(), want.begin() + offset);
        ASSERT_OK(plan.Run(in.bytes(),
                           out.bytes().subspan(offset, to.byte_size()), &pool));
        ASSERT_TRUE(SameBytes(out.bytes(), want)) << offset << plan.Explain();
      }
    }
  }
}

TEST_P(PlanTest, StreamsLargeOutputsOfACast) {
  Check({kFloat32, {4, 33, 199, 203}, {"NCHW", "NCHW"}},
        {kFloat16, {4, 33, 199, 203}, {"NC1HWC0", "NCHW"}});
  Check({kInt8, {1, 3, 409, 411}, {"NCHW", "NCHW"}},
        {kFloat32, {1, 3, 409, 411}, {"NC1HWC0", "NCHW"}});
  Check({kFloat64, {1700, 1603}, {"ND"}},
        {kFloat32, {1700, 1603}, {"FRACTAL_NZ", "ND"}});
}

TEST(PlanShapeTest, EachBandOfALargeSourceFetchesTheNextInOrder) {
  const auto step_of = [](const Shape& shape) {
    const Layout from = Layout::Make(kFloat16, shape, {"ND"}).value();
    const Layout to = Layout::Make(kFloat16, shape, {"FRACTAL_NZ"}).value();
    return Plan::Make(from, to).value().program().steps.front();
  };
  const Step step = step_of({4096, 8192});
  ASSERT_EQ(step.walks.size(), 2);
  const Step::Walk& along = step.walks[0];
  const Step::Walk& down = step.walks[1];
  EXPECT_EQ(step.lookahead, down.loop.src);
  EXPECT_EQ(along.fetch * along.loop.extent, down.loop.src);
  EXPECT_EQ(down.fetch, down.loop.src);
  EXPECT_EQ(step_of({512, 512}).lookahead, 0) << "the cache holds it";
  EXPECT_EQ(step_of({64, 1 << 20}).lookahead, 0) << "no cache holds a band";
}

TEST(PlanShapeTest, AStagedTileFitsItsStageAtAnySize) {
  Random random(6);
  int larger_than_a_stage = 0;
  for (int i = 0; i < 3000; ++i) {
    const DataType type = AnyWidth(random);
    auto [src, dst] = AnyPair(
        random, type, Bits(type) < 128 && random.OneIn(4) ? kFloat32 : type);
    for (int64_t& extent : src.shape) extent *= random.Pick({1, 1, 4, 32, 35});
    const auto from = Layout::Make(src.type, src.shape, src.storage);
    const auto to = Layout::Make(dst.type, src.shape, dst.storage);
    if (!from.ok() || !to.ok()) continue;
    const Plan plan = Plan::Make(*from, *to).value();
    for (const Step& step : plan.program().steps) {
      int64_t bytes = (step.tile[0].extent + step.pad) *
                      std::max({step.src_bits, step.dst_bits, 8}) / 8;
      for (int j = 1; j < kTileLoops; ++j) bytes *= step.tile[j].extent;
      if (bytes <= kStageBytes || step.kernel == Kernel::kZero) continue;
      ++larger_than_a_stage;
      ASSERT_FALSE(step.staged || step.cast_first || step.src_bits == 4)
          << plan.Explain();
    }
  }
  EXPECT_GT(larger_than_a_stage, 0);
}

TEST_P(PlanTest, IgnoresTheCallersRoundingMode) {
  const std::vector<float> values(64, 1.0F + 0x1p-12F);
  const TensorRef src =
      TensorRef::Of({kFloat32, {64}, BytesOf(values).data()}).value();
  std::fesetround(FE_UPWARD);
  const Tensor half = ToPlain(src, kFloat16).value();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(ValuesOf<uint16_t>(half.bytes()),
            std::vector<uint16_t>(64, 0x3C00));
}

TEST(LayoutPropertyTest, LocatesEveryElementAndKnowsPadding) {
  Random random(5);
  for (int i = 0; i < 300; ++i) {
    const Side side = AnyPair(random, kFloat64, kFloat64).first;
    const Layout layout = side.Make();
    const std::vector<int64_t> offsets =
        oracle::Place(side.type, side.shape, side.storage).offsets;
    std::vector<std::optional<Shape>> held(
        ElementCount(layout.storage_shape()));
    for (int64_t index = 0; index < std::ssize(offsets); ++index) {
      held[offsets[index]] = Unravel(index, side.shape);
      ASSERT_EQ(layout.Offset(*held[offsets[index]]).value(), offsets[index])
          << layout.ToString();
    }
    const Tensor fresh = Tensor::Allocate(layout).value();
    for (int64_t offset = 0; offset < std::ssize(held); ++offset) {
      ASSERT_EQ(layout.Coordinate(offset), held[offset])
          << layout.ToString() << " at " << offset;
      ASSERT_TRUE(held[offset] ||
                  oracle::Get(kFloat64, fresh.bytes(), offset) == 0)
          << layout.ToString();
    }
  }
}

TEST(PlanShapeTest, StepsDoNotGrowWithTheGroups) {
  for (const int64_t channels : {1, 3}) {
    const auto steps = [&](int64_t groups) {
      const Conversion conversion = {
          "NCHW", "FRACTAL_Z", "", {.groups = groups}};
      const auto [src, dst] =
          conversion.Resolve(kFloat16, {groups, channels, 5, 5}).value();
      return Plan::Make(src, dst)->program().steps.size();
    };
    EXPECT_EQ(steps(960), steps(32));
    EXPECT_LE(steps(960), channels == 1 ? 1 : 8);
  }
}

TEST(PlanShapeTest, EmptyTensorsNeedNoMemory) {
  for (const char* format :
       {"NHWC", "NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ", "C1HWNCoC0"}) {
    for (int axis = 0; axis < 4; ++axis) {
      Shape shape(4, 3);
      shape[axis] = 0;
      const auto [src, dst] =
          Conversion{"NCHW", format}.Resolve(kInt4, shape).value();
      EXPECT_EQ(dst.byte_size(), 0);
      ASSERT_OK(Plan::Make(src, dst)->Run({}, {}));
      ASSERT_OK(Plan::Make(dst, src)->Run({}, {}));
    }
  }
}

TEST(PlanShapeTest, RefusesWhatItCannotDo) {
  const Layout layout = Layout::Make(kInt8, {4}).value();
  ByteVector bytes(8);
  const MutableBytes all(bytes);
  EXPECT_ERROR(Plan::Make(layout, *Layout::Make(kInt8, {5})),
               "shapes [4] and [5] differ");
  EXPECT_ERROR(Plan::Make(layout, *Layout::Make(kQint8, {4})),
               "qint8 is only moved");
  EXPECT_ERROR(Plan::Make(layout, layout)->Run(all.first(3), all.last(4)),
               "have 3 and 4");
  EXPECT_ERROR(Plan::Make(layout, layout)->Run(all.first(4), all.subspan(3, 4)),
               "overlap");
}

}  // namespace
}  // namespace npuref
