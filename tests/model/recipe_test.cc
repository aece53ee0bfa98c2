#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/thread_pool.h"
#include "npuref/model/cast_losses.h"
#include "npuref/model/compare_ranks.h"
#include "npuref/model/name_pattern.h"
#include "npuref/model/pack.h"
#include "npuref/selftest/oracle/numbers.h"
#include "npuref/serialization/io/mapped_file.h"
#include "tests/support/support.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
using ::testing::Optional;
using ::testing::Pair;

std::optional<Captures> Match(const std::string& pattern,
                              const std::string& name) {
  return NamePattern::Parse(pattern)->Match(name);
}

TEST(NamePatternTest, AFreeCaptureIsTheLongestAndAChoiceTheFirstThatFits) {
  EXPECT_THAT(Match("{a}.{b}", "x.y.z"),
              Optional(ElementsAre(Pair("a", "x.y"), Pair("b", "z"))));
  EXPECT_THAT(Match("{a:x.|}{b}", "x.y"),
              Optional(ElementsAre(Pair("a", "x."), Pair("b", "y"))));
  EXPECT_THAT(Match("{a:x.|}x.y", "x.y"), Optional(ElementsAre(Pair("a", ""))));
  EXPECT_THAT(Match("w{t:|_scale|_scale_inv}", "w_scale_inv"),
              Optional(ElementsAre(Pair("t", "_scale_inv"))));
  EXPECT_EQ(Match("a.b", "axb"), std::nullopt);
  EXPECT_EQ(Match("{p}.weight", "x.weight_scale"), std::nullopt);
}

// Backtracking would never finish this.
TEST(NamePatternTest, ManyCapturesFailOnALongName) {
  std::string pattern;
  for (char name = 'b'; name <= 'z'; ++name) pattern += {'{', name, '}', 'a'};
  EXPECT_EQ(Match(pattern, std::string(10000, 'a') + "b"), std::nullopt);
}

TEST(CastLossesTest, CountsAsTheOracleDoes) {
  Random random(1);
  ThreadPool pool(2);
  for (const DataType from :
       {kFloat32, kFloat16, kBFloat16, kFloat8E5M2, kInt32}) {
    for (const DataType to : {kFloat32, kFloat16, kBFloat16, kFloat8E4M3Fn,
                              kFloat8E8M0, kHiFloat8, kFloat4E2M1, kInt8}) {
      const CastOptions options = {
          .rounding = static_cast<Rounding>(random.Between(0, 5)),
          .saturate = random.OneIn(4)};
      const int64_t count = 2500;
      const ByteVector data = random.Fill(ByteSize(from, count));
      CastLosses want;
      for (int64_t i = 0; i < count; ++i) {
        uint64_t bits = 0;
        std::memcpy(&bits, &data[ByteSize(from, i)], ItemSize(from));
        const auto before = oracle::Decode(from, bits);
        const auto after =
            oracle::Decode(to, oracle::Cast(from, to, bits, options));
        want.overflowed +=
            std::isfinite(before) && !std::isfinite(after) ? 1 : 0;
        want.flushed +=
            std::isfinite(before) && before != 0 && after == 0 ? 1 : 0;
      }
      const CastLosses got = CountCastLosses(
          {from, {count}, data.data()}, {&to, 1},
          {.rounding = options.rounding, .saturate = options.saturate}, &pool);
      EXPECT_EQ(got.overflowed, want.overflowed)
          << Name(from) << " to " << Name(to);
      EXPECT_EQ(got.flushed, want.flushed) << Name(from) << " to " << Name(to);
    }
  }
}

TEST(CastLossesTest, FindsTheVeryEdgesOfFloat16) {
  const std::vector<float> values = {65519.996F, 65520,     -65520,
                                     0x1p-25F,   -0x1p-25F, 0x1.000002p-25F,
                                     0,          -0.0F};
  const DataType half = kFloat16;
  const CastLosses losses =
      CountCastLosses({kFloat32, {std::ssize(values)}, BytesOf(values).data()},
                      {&half, 1}, {}, nullptr);
  EXPECT_EQ(losses.overflowed, 2);
  EXPECT_EQ(losses.flushed, 2);
}

// Later versions must read the folder, and cut the model as this one did.
TEST(FrozenRecipeTest, Version1UnpacksAndEqualsAFreshPack) {
  const Folder folder;
  const std::string frozen = "tests/model/frozen_recipe_v1/";
  ASSERT_OK(UnpackModel({frozen + "packed"}, folder / "again.safetensors"));
  EXPECT_TRUE(SameBytes(AsBytes(folder.Read("again.safetensors")),
                        MapFile(frozen + "model.safetensors")->bytes));

  PackOptions options;
  options.tp = 2;
  options.recipe = frozen + "recipe.json";
  options.variables = {"heads=1"};
  options.formats = {"ab=FRACTAL_NZ"};
  int64_t work_left = -1;
  options.progress = [&](int64_t done, int64_t total) {
    work_left = total - done;
  };
  ASSERT_OK(
      PackModel({frozen + "model.safetensors"}, folder / "fresh", options));
  EXPECT_EQ(work_left, 0);
  const RankComparison comparison =
      CompareRanks(frozen + "packed", folder / "fresh").value();
  EXPECT_EQ(comparison.Text(), "ok: 4 tensors on 2 ranks\n");
}

TEST(ReshardByRecipeTest, DefaultOptionsKeepTheModeOfRounding) {
  const Folder folder;
  const std::string frozen = "tests/model/frozen_recipe_v1/";
  PackOptions first;
  first.tp = 2;
  first.recipe = frozen + "recipe.json";
  first.variables = {"heads=1"};
  first.cast.rounding = Rounding::kFloor;
  ASSERT_OK(PackModel({frozen + "model.safetensors"}, folder / "first", first));
  PackOptions second;
  second.tp = 1;
  ASSERT_OK(PackModel({folder / "first"}, folder / "second", second));
  EXPECT_THAT(folder.Read("second/packing.json"),
              ::testing::HasSubstr(R"("round": "floor")"));
}

}  // namespace

}  // namespace npuref
