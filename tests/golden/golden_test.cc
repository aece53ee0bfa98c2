#include "npuref/golden/golden.h"

#include <filesystem>

#include "npuref/golden/compare.h"
#include "npuref/golden/manifest.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/ops/matmul.h"
#include "npuref/tests/golden/golden_folder.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;
namespace fs = std::filesystem;

constexpr char kSliced[] =
    R"({"op": "MatMul", "seed": 1, "transpose_b": true, "devices": 16, "strategy": [[2, 2], [2, 2]],
  "inputs": [{"name": "a", "dtype": "float16", "shape": [36, 40], "format": "FRACTAL_NZ"},
             {"name": "b", "dtype": "float16", "shape": [50, 40], "format": "FRACTAL_NZ", "range": [-4, 4]},
             {"name": "bias", "dtype": "float32", "shape": [50]}],
  "outputs": [{"name": "y", "dtype": "float16", "format": "FRACTAL_NZ"}]})";

TEST(GoldenTest, EachRanksFolderIsAWholeTestOfThatRank) {
  const WrittenGolden golden(kSliced);
  for (int rank = 0; rank < 16; ++rank) {
    const std::string folder = "rank_" + std::to_string(rank);
    for (const char* name : {"a", "b"})
      EXPECT_TRUE(golden.IsSliceOfWhole(folder + "/input/" + name + ".bin"));
    EXPECT_TRUE(golden.IsSliceOfWhole(folder + "/output/y.bin"));
    const MatMulOptions options = {.bias = golden[folder + "/input/bias.bin"],
                                   .transpose_b = true,
                                   .out_storage = {"NZ"}};
    const Tensor partial = MatMul(golden[folder + "/input/a.bin"],
                                  golden[folder + "/input/b.bin"], options)
                               .value();
    EXPECT_TRUE(SameBytes(golden[folder + "/output/y.partial.bin"].bytes,
                          partial.bytes()))
        << folder;
  }
  EXPECT_EQ(golden.file("rank_6/input/b.bin").offset, (Shape{25, 20}));
  const MatMulOptions split = {.bias = golden["input/bias.bin"],
                               .transpose_b = true,
                               .split_k = 2,
                               .out_type = kFloat16,
                               .out_storage = {"NZ"}};
  EXPECT_TRUE(SameBytes(
      golden["output/y.bin"].bytes,
      MatMul(golden["input/a.bin"], golden["input/b.bin"], split)->bytes()));
}

TEST(GoldenTest, IsTheSameOnEveryTargetAndThreadCount) {
  const std::string text = R"({"op": "MatMul", "strategy": [[2, 2], [2, 1]],
    "inputs": [{"name": "a", "dtype": "float32", "shape": [300, 700]}, {"name": "b", "dtype": "float32", "shape": [700, 500], "format": "NZ"}],
    "outputs": [{"name": "y", "format": "NZ"}]})";
  const std::string want = WrittenGolden(text).folder.Read("out/manifest.json");
  for (const std::string& target : SimdTargets()) {
    ASSERT_OK(UseSimdTarget(target));
    for (const int threads : {1, 2, 7}) {
      ThreadPool pool(threads);
      EXPECT_EQ(WrittenGolden(text, {}, &pool).folder.Read("out/manifest.json"),
                want)
          << target << ", " << threads << " threads";
    }
  }
}

TEST(GoldenTest, OneRankAloneHasTheSameBytes) {
  const Folder folder;
  Random random(1);
  ASSERT_OK(WriteArray(folder / "b.npy",
                       AnyTensor(random, kInt16, {4, 6, 10}).ref().stored()));
  const std::string batched =
      R"({"op": "MatMul", "transpose_a": true, "strategy": [[2, 2, 2], [2, 2, 2]],
    "inputs": [{"name": "a", "dtype": "int4", "shape": [4, 6, 70], "format": "NZ"},
               {"name": "b", "dtype": "int8", "file": ")" +
      folder / "b.npy" + R"("}], "outputs": [{"name": "y"}]})";
  for (const std::string& text : {std::string(kSliced), batched}) {
    const WrittenGolden all(text);
    for (int rank = 0; rank < 16; ++rank) {
      const WrittenGolden one(text, {Share::OfRank(rank)});
      ASSERT_GE(one.manifest.files.size(), 4);
      for (const GoldenFile& file : one.manifest.files)
        EXPECT_EQ(file.checksum, all.file(file.name.File()).checksum)
            << file.name.File();
    }
  }
}

TEST(GoldenTest, RanksOfOneCaseCollectInOneFolder) {
  const WrittenGolden golden(kSliced, {Share::OfRank(1)});
  const Folder& folder = golden.folder;
  for (const int rank : {2, 1})
    ASSERT_OK(WriteGolden(folder / "case.json", folder / "out",
                          {Share::OfRank(rank)}));
  EXPECT_EQ(CompareFolders(folder / "out", folder / "out")->size(), 4);
  ASSERT_OK(WriteGolden(folder.Write("case.json", std::string(kSliced) + " "),
                        folder / "out", {Share::OfRank(3)}));
  EXPECT_EQ(Manifest::Read(folder / "out")->files.size(), 5);
}

TEST(GoldenTest, SlicesScalesWithTheirOperands) {
  const WrittenGolden golden(
      R"({"op": "MatMul", "strategy": [[1, 2], [2, 2]], "group_size": 4,
    "inputs": [{"name": "x", "dtype": "float16", "shape": [3, 16]}, {"name": "w", "dtype": "int4", "shape": [16, 6]},
               {"name": "s", "role": "b_scale", "dtype": "float16", "shape": [4, 6]}],
    "outputs": [{"name": "y"}]})");
  EXPECT_EQ(golden.file("rank_3/input/s.bin").offset, (Shape{2, 3}));
  const MatMulOptions options = {
      .scales = {.b_scale = golden["rank_3/input/s.bin"], .group_size = 4}};
  EXPECT_TRUE(SameBytes(golden["rank_3/output/y.partial.bin"].bytes,
                        MatMul(golden["rank_3/input/x.bin"],
                               golden["rank_3/input/w.bin"], options)
                            ->bytes()));
}

TEST(GoldenTest, TransDataCastsAFilesValuesAndStoresThem) {
  const Folder folder;
  ASSERT_OK(WriteArray(
      folder / "w.safetensors:conv.weight",
      TensorOf(kFloat32, {1, 2, 1, 1}, {1 + 0x1p-11L, 3}).ref().stored()));
  const std::string path =
      folder.Write("case.json", std::string(R"({"op": "TransData",
    "inputs": [{"name": "x", "dtype": "fp16", "format": "NHWC", "file": "w.safetensors:conv.weight"}],
    "outputs": [{"name": "y", "format": "NC1HWC0", "c0": 2}]})"));
  ASSERT_OK(WriteGolden(path, folder / "out"));
  EXPECT_EQ(folder.Read("out/output/y.bin"),
            std::string("\0\x3C\0\0\0\x42\0\0", 8));
}

// The sample was written by version 1 of the manifest and of the generator.
TEST(GoldenTest, AFrozenGoldenStillReadsAndItsSeedStillGivesItsBytes) {
  const Folder folder;
  ASSERT_OK(WriteGolden("tests/golden/frozen_v1/case.json", folder / "out"));
  const Manifest frozen = Manifest::Read("tests/golden/frozen_v1").value();
  ASSERT_EQ(frozen.files.size(), 14);
  for (const GoldenFile& file : frozen.files) {
    EXPECT_TRUE(SameBytes(AsBytes(folder.Read("out/" + file.name.File())),
                          frozen.Load(file)->ref.bytes))
        << file.name.File();
  }
}

TEST(GoldenTest, RandomValuesCoverTheirRangeEvenly) {
  const Layout layout = Layout::Make(kInt4, {70001}).value();
  const Reals values =
      RealsOf(RandomTensor(layout, 5, Range{-3, 3}, nullptr)->ref());
  for (int value = -3; value <= 3; ++value)
    EXPECT_NEAR(std::ranges::count(values, value), 10000, 400);
  const Reals floats = RealsOf(
      RandomTensor(*Layout::Make(kFloat32, {9999}), 5, Range{2, 4}, nullptr)
          ->ref());
  EXPECT_NEAR(std::ranges::min(floats), 2.001, 0.001);
  EXPECT_NEAR(std::ranges::max(floats), 3.999, 0.001);
  EXPECT_ERROR(RandomTensor(layout, 5, Range{-3, 8}, nullptr),
               "that int4 holds");
}

TEST(GoldenTest, ReplacesAnEarlierGoldenAndNothingElse) {
  const WrittenGolden golden(kSliced);
  const Folder& folder = golden.folder;
  folder.Write("out/rank_3/notes.txt", std::string("mine"));
  const std::vector<std::string> before = folder.List();
  const std::string small =
      R"({"op": "TransData", "inputs": [{"name": "a", "dtype": "int8", "shape": [2]}], "outputs": [{"name": "y", "format": )";
  EXPECT_ERROR(
      WriteGolden(folder.Write("case.json", small + R"("NZ", "groups": 3}]})"),
                  folder / "out"),
      "outputs[0]: groups 3");
  EXPECT_EQ(folder.List(), before);
  ASSERT_OK(WriteGolden(folder.Write("case.json", small + R"("NZ"}]})"),
                        folder / "out"));
  EXPECT_THAT(folder.List(),
              ElementsAre("case.json", "out", "out/input", "out/input/a.bin",
                          "out/manifest.json", "out/output", "out/output/y.bin",
                          "out/rank_3", "out/rank_3/notes.txt"));
  folder.Write("other/manifest.json", std::string("{}"));
  EXPECT_ERROR(WriteGolden(folder / "case.json", folder / "other"),
               "will not replace");
}

TEST(GoldenTest, NamesTheFileTheFieldAndTheValue) {
  const std::tuple<const char*, const char*, const char*> edits[] = {
      {"\"MatMul\"", "\"Gelu\"",
       "case.json: op: operator \"Gelu\" is not one of"},
      {"transpose_b", "transpose_B", "did you mean \"transpose_b\""},
      {"[[2, 2], [2, 2]]", "[[8, 2], [1, 2]]",
       "the cut of 8 on axis 0 of A does not divide its size, 36"},
      {"\"float32\"", "\"float33\"",
       "case.json: inputs[2].dtype: unknown type \"float33\""},
      {"[36, 40]", "[36, -40]",
       "case.json: inputs[0]: axis 1 of shape [36, -40] is negative"},
      {"[36, 40]", "[36, 41]", "K differs"},
      {"[-4, 4]", "[4, -4]", "inputs[1]: range [4, -4] is empty"},
      {"\"name\": \"y\"", "\"name\": \"../y\"",
       "outputs[0].name: \"../y\" cannot name a file"},
      {"\"name\": \"b\"", "\"name\": \"a\"",
       "inputs[1].name: \"a\" is used twice"},
      {"\"range\": [-4, 4]", "\"file\": \"none.npy\"", "none.npy: cannot read"},
      {"\"seed\": 1", "\"seed\": -1",
       "seed: expected a whole number from 0, not -1"}};
  for (const auto& [from, to, message] : edits) {
    const Folder folder;
    std::string text = kSliced;
    text.replace(text.find(from), strlen(from), to);
    EXPECT_ERROR(WriteGolden(folder.Write("case.json", text), folder / "out"),
                 message);
    EXPECT_THAT(folder.List(), ElementsAre("case.json"));
  }
}

TEST(GoldenTest, ALargeTensorHasTheSameValuesInAnyFormat) {
  ThreadPool pool(2);
  const Shape shape = {2101, 2003};
  const Tensor plain =
      RandomTensor(*Layout::Make(kFloat16, shape), 5, {}, nullptr).value();
  EXPECT_TRUE(SameBytes(
      RandomTensor(*Layout::Make(kFloat16, shape, {"NZ"}), 5, {}, &pool)
          ->bytes(),
      Stored(plain.ref(), {"NZ"}).bytes()));
}

TEST(CompareTest, ListsMismatchesInLogicalOrderAndPaddingApart) {
  const Tensor golden =
      Stored(TensorOf(kFloat16, {2, 20}, [] { return 1.5; }).ref(), {"NZ"});
  std::vector<uint16_t> actual = ValuesOf<uint16_t>(golden.bytes());
  actual[16] = 0x7E00;   // [1, 0]
  actual[256] = 0x3E01;  // [0, 16]
  actual[40] = 1;
  const Comparison result = Compare(golden.ref(), BytesOf(actual)).value();
  EXPECT_EQ(result.mismatches, 2);
  EXPECT_EQ(result.padding_mismatches, 1);
  EXPECT_THAT(
      result.first,
      ElementsAre(::testing::FieldsAre(Shape{0, 16}, 512, "1.5 (0x3e00)",
                                       "1.501 (0x3e01)", 1),
                  ::testing::FieldsAre(Shape{1, 0}, 32, "1.5 (0x3e00)",
                                       "nan (0x7e00)", 0)));
}

TEST(CompareTest, AnyNanMatchesAnyOtherButZerosKeepTheirSigns) {
  const Tensor golden = TensorOf(kFloat32, {2}, {NAN, 0});
  EXPECT_EQ(Compare(golden.ref(), BytesOf(std::vector<uint32_t>{0xFFFFFFFF, 0}))
                ->mismatches,
            0);
  EXPECT_EQ(Compare(golden.ref(),
                    BytesOf(std::vector<uint32_t>{0x7F800000, 0x80000000}))
                ->mismatches,
            2);
}

TEST(CompareTest, AFolderNeedsEveryRankOnceItHasOne) {
  const WrittenGolden golden(kSliced);
  const Folder& folder = golden.folder;
  const auto compare = [&] {
    return CompareFolders(folder / "out", folder / "device");
  };
  EXPECT_EQ(CompareFolders(folder / "out", folder / "out")->size(), 33);
  fs::create_directory(folder / "device");
  EXPECT_ERROR(compare(), "it has no output/y.bin, which should be 6144 bytes");
  folder.Write("device/y.bin", golden["output/y.bin"].bytes);
  EXPECT_EQ(compare()->at(0).mismatches, 0);
  folder.Write("device/rank_0/y.bin",
               golden["rank_0/output/y.bin"].bytes.first(100));
  EXPECT_ERROR(compare(), "rank_0/y.bin: size is 100 bytes");
  folder.Write("device/rank_0/y.bin", golden["rank_0/output/y.bin"].bytes);
  EXPECT_ERROR(compare(), "it has no rank_1/output/y.bin");
  folder.Write("out/rank_0/output/y.bin", ByteVector(2048));
  folder.Write("device/rank_0/y.bin", ByteVector(2048));
  EXPECT_ERROR(compare(), "has changed since");
}

}  // namespace
}  // namespace npuref
