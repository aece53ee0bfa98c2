#include "npuref/golden/calibration/calibrate.h"

#include <filesystem>

#include "npuref/golden/calibration/probe.h"
#include "npuref/golden/manifest.h"
#include "npuref/ops/gemm/unit.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::Contains;
using ::testing::ElementsAre;

// Plays the device. `change` may spoil each result, given its folder's name.
void Simulate(
    const Folder& folder, const ProbeOptions& options, const std::string& unit,
    const std::function<void(const std::string&, MutableBytes)>& change = {}) {
  ASSERT_OK(WriteProbes(folder / "", options));
  const Manifest manifest = Manifest::Read(folder / "").value();
  for (size_t i = 0; i < manifest.files.size(); i += 4) {
    const auto load = [&](size_t index) {
      return manifest.Load(manifest.files[i + index]).value();
    };
    const SharedTensor bias = load(2);
    Tensor y =
        MatMul(load(0).ref, load(1).ref,
               {.bias = bias.ref, .unit = unit, .out_storage = options.out})
            .value();
    if (change) change(manifest.files[i].name.folder, y.bytes());
    folder.Write(manifest.files[i + 3].name.File(), y.bytes());
  }
}

class RandomUnitTest : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Seed, RandomUnitTest, ::testing::Range(0, 50));

TEST_P(RandomUnitTest, IsRecoveredAndWhateverElseIsListedIsEquivalent) {
  Random random(GetParam());
  const DataType type =
      random.Pick({kFloat16, kFloat16, kBFloat16, kFloat32, kFloat8E4M3Fn});
  const int align = random.OneIn(10) ? Unit::kExactAlign
                                     : static_cast<int>(random.Between(10, 40));
  const std::string unit =
      ToString({Unit::kBlockFused, random.Pick({1, 2, 4, 8, 12, 16, 32, 64}),
                align, random.Pick({10, 13, 20, 23, 23}),
                random.Pick({Rounding::kTrunc, Rounding::kRint})});
  const Folder folder;
  Simulate(folder, {type, {random.Pick({"ND", "NZ"})}, {"ZN"}, {"NZ"}}, unit);
  const Calibration found = Calibrate({folder / ""}).value();
  ASSERT_THAT(found.units, Contains(unit));
  const Tensor a = TensorOf(
      type, {12, 200},
      RealsOf(AnyTensor(random, Bits(type) > 16 ? kFloat16 : type, {12, 200})
                  .ref()));
  const Tensor b = TensorOf(
      type, {200, 16},
      RealsOf(AnyTensor(random, Bits(type) > 16 ? kFloat16 : type, {200, 16})
                  .ref()));
  const Tensor want = MatMul(a.ref(), b.ref(), {.unit = unit}).value();
  for (const std::string& other : found.units) {
    EXPECT_TRUE(SameBytes(MatMul(a.ref(), b.ref(), {.unit = other})->bytes(),
                          want.bytes()))
        << other << " for " << unit;
  }
}

TEST(CalibrateTest, FindsTheH100sUnitInItsFloat16Captures) {
  std::vector<std::string> paths;
  for (const auto& entry :
       std::filesystem::directory_iterator("tests/ops/captures")) {
    if (entry.path().filename().string().starts_with("float16-"))
      paths.push_back(entry.path());
  }
  EXPECT_THAT(Calibrate(paths)->units,
              ElementsAre("block=16,align=25,result=23,round=trunc"));
}

TEST(CalibrateTest, RecoversUnitsWithFurtherKeys) {
  const std::pair<DataType, const char*> devices[] = {
      {kBFloat16, "fp32,order=swapped"},
      {kFloat16, "fp32,span=64"},
      {kFloat8E5M2,
       "block=16,align=25,result=23,round=trunc,order=interleaved,span=32"},
      {kBFloat16, "block=8,align=20,result=13,round=rint,span=16"},
      {kFloat8E4M3Fn, "block=16,align=13,order=interleaved,sum=float16"}};
  for (const auto& [type, unit] : devices) {
    const Folder folder;
    Simulate(folder, {type}, unit);
    EXPECT_THAT(Calibrate({folder / ""})->units, Contains(unit));
  }
}

TEST(CalibrateTest, FindsThatZen5SwapsPairsAndFlushes) {
  EXPECT_THAT(Calibrate({"tests/ops/captures/zen5/bfloat16-normal.safetensors",
                         "tests/ops/captures/zen5/bfloat16-tiny.safetensors"})
                  ->units,
              ElementsAre("fp32,order=swapped,flush=yes"));
}

TEST(CalibrateTest, TheNearestUnitMayHaveFurtherKeys) {
  const Folder folder;
  const std::string unit =
      "block=8,align=24,result=23,round=trunc,order=interleaved,span=32";
  Simulate(folder, {}, unit, [](const std::string& name, MutableBytes y) {
    if (name == "fit_dense") y[0] ^= std::byte{1};
  });
  const Calibration found = Calibrate({folder / ""}).value();
  EXPECT_EQ(found.nearest, unit);
  EXPECT_DOUBLE_EQ(found.nearest_share, 1 - 1.0 / 6144);
}

TEST(CalibrateTest, TellsThePlainUnitsApart) {
  for (const auto& [unit, other] :
       {std::pair("fp32", "exact"), {"exact", "fp32"}}) {
    const Folder folder;
    Simulate(folder, {}, unit);
    EXPECT_THAT(
        Calibrate({folder / ""})->units,
        ::testing::AllOf(Contains(unit), ::testing::Not(Contains(other))));
  }
}

TEST(CalibrateTest, DropsAFitThatFailsTheCheckAndNamesTheNearest) {
  const Folder folder;
  Simulate(folder, {}, "h100", [](const std::string& name, MutableBytes y) {
    for (int64_t i = 0; i < 64 && name == "check_dense"; ++i)
      y[4 * i] ^= std::byte{1};
  });
  const Calibration found = Calibrate({folder / ""}).value();
  EXPECT_THAT(found.units, ElementsAre());
  EXPECT_EQ(found.refuted, 1);
  EXPECT_EQ(found.nearest, "block=16,align=25,result=23,round=trunc");
  EXPECT_DOUBLE_EQ(found.nearest_share, 1 - 64.0 / 6144);
}

TEST(CalibrateTest, NamesAMissingOutput) {
  const Folder folder;
  ASSERT_OK(WriteProbes(folder / ""));
  EXPECT_ERROR(Calibrate({folder / ""}),
               "it has no fit_cancelling/output/y.bin, which should be float32 "
               "[32, 32]");
  EXPECT_ERROR(WriteProbes(folder / "", {kInt8}), "not of int8");
}

}  // namespace
}  // namespace npuref
