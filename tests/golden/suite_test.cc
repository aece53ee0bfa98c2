// Case files of every kind, and what a golden can be asked to have.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/base/share.h"
#include "npuref/base/thread_pool.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/values/distributions.h"
#include "npuref/golden/values/poison.h"
#include "npuref/golden/values/portable_math.h"
#include "npuref/golden/values/random_tensor.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/tests/golden/golden_folder.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/comparison.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class SuiteTest : public ::testing::Test {
 protected:
  absl::StatusOr<GoldenReport> Write(const std::string& text,
                                     const GoldenOptions& options = {},
                                     const std::string& out = "out") {
    return WriteGolden(folder_.Write("case.json", text), folder_ / out, options,
                       &pool_);
  }

  Folder folder_;
  ThreadPool pool_{2};
};

constexpr char kSweep[] =
    R"({"defaults": {"op": "MatMul", "outputs": [{"name": "y", "format": "$F"}],
    "inputs": [{"name": "a", "dtype": "float16", "shape": ["$M", "$K"]}, {"name": "b", "dtype": "float16", "shape": ["$K", 4]}]},
  "cases": [{"name": "mm", "sweep": {"size": [{"M": 2, "K": 6}, {"M": 4, "K": 8}], "F": ["ND", "NZ"]}},
            {"name": "cut", "strategy": "$S", "sweep": {"M": [2], "K": [2], "F": ["ND"], "S": [[[2, 1], [1, 1]]]}}]})";

TEST_F(SuiteTest, ASweepWritesEachCombinationOnceAndAgainOnlyIfItChanged) {
  EXPECT_THAT(Write(kSweep)->cases,
              ElementsAre("mm_ND_K6_M2", "mm_ND_K8_M4", "mm_NZ_K6_M2",
                          "mm_NZ_K8_M4", "cut_ND_K2_M2_S2x1x1x1"));
  EXPECT_EQ(folder_.Read("out/mm_NZ_K8_M4/input/a.bin").size(), 64);
  EXPECT_EQ(CompareFolders(folder_ / "out", folder_ / "out")->size(), 7);
  EXPECT_EQ(Write(kSweep)->up_to_date, 5);
  folder_.Write("out/mm_ND_K6_M2/input/a.bin", std::string(24, 'x'));
  EXPECT_EQ(Write(kSweep)->up_to_date, 4);
  EXPECT_EQ(Write(absl::StrReplaceAll(kSweep,
                                      {{"\"cut\",", "\"cut\", \"seed\": 2,"}}))
                ->up_to_date,
            4);
  EXPECT_EQ(Write(kSweep, {.force = true})->up_to_date, 0);
  EXPECT_EQ(Write(kSweep, {.poison = "nan"})->up_to_date, 0);
  EXPECT_EQ(Write(kSweep, {Share{1, 2}}, "shared")->cases.size(), 2);
  EXPECT_EQ(Write(kSweep, {Share{0, 2}}, "shared")->cases.size(), 3);
  EXPECT_EQ(Write(kSweep, {}, "shared")->up_to_date, 5);
}

TEST_F(SuiteTest, ABadSuiteNamesTheCauseAndLeavesNothing) {
  const std::tuple<const char*, std::string, const char*> edits[] = {
      {"\"mm\"", "\"../mm\"", "cannot name a file"},
      {"[\"ND\", \"NZ\"]", "[\"ND\", \"nd\"]", "\"mm_nd_K6_M2\" is taken"},
      {"\"$S\"", "\"$T\"", "cases[1]: its sweep has no variable \"T\""},
      {"\"M\": [2]", "\"M\": [2], \"Q\": [1]", "nothing uses \"$Q\""},
      {"\"M\": [2]", "\"M\": [3]",
       "case \"cut_ND_K2_M3_S2x1x1x1\": strategy ((2,1),(1,1)): the cut of 2"},
      {"\"strategy\"", "\"stratgy\"", "did you mean \"strategy\"?"},
      {"\"M\": [2]",
       R"("M": "tile_edges", "a": "tile_edges", "b": "tile_edges", "c": "tile_edges", "d": "tile_edges", "e": "tile_edges")",
       "may make 100000 cases"}};
  for (const auto& [from, to, message] : edits) {
    EXPECT_ERROR(Write(absl::StrReplaceAll(kSweep, {{from, to}})), message);
    EXPECT_THAT(folder_.List(), ElementsAre("case.json"));
  }
}

constexpr char kMsopst[] =
    R"([{"compile_flag": "x"}, {"case_name": "T", "op": "MatMulV2", "error_threshold": [0.001, 0.5], "gui": 1,
  "input_desc": [{"format": "FRACTAL_NZ", "type": ["float16", "float"], "shape": [2, 1, 16, 16], "ori_format": "ND", "ori_shape": [3, 20], "value_range": [[-1, 1], [2, 3]]},
                 {"format": ["ND"], "type": ["float16", "float"], "shape": [-1, 20], "typical_shape": [5, 20], "data_distribute": ["normal"]},
                 {"format": "RESERVED", "type": "UNDEFINED", "shape": []}],
  "output_desc": [{"name": "y", "format": "ND", "type": ["float", "float"], "shape": [3, 5]}],
  "attr": [{"name": "transpose_x2", "type": "bool", "value": true}]}])";

TEST_F(SuiteTest, AnMsopstFileGetsMsopstsNamesAndVerdict) {
  const GoldenReport report = Write(kMsopst).value();
  EXPECT_THAT(
      report.cases,
      ElementsAre("T_sub_case_001_ND_float", "T_sub_case_002_ND_float",
                  "T_sub_case_003_ND_float", "T_sub_case_004_ND_float"));
  EXPECT_THAT(report.warnings, ElementsAre("unknown key \"gui\" is ignored"));
  EXPECT_EQ(
      folder_.Read("out/test_data/data/T_sub_case_002_ND_float_input_1.bin")
          .size(),
      200);
  EXPECT_GE(ValuesOf<float>(AsBytes(folder_.Read(
                "out/test_data/data/T_sub_case_004_ND_float_input_0.bin")))[0],
            2);
  for (const std::string& name : report.cases) {
    EXPECT_ERROR(CompareFolders(folder_ / "out", folder_ / ""),
                 name + "_output_0.bin");
    folder_.Write("result_files/" + name + "_output_0.bin",
                  folder_.Read("out/test_data/data/expect/" + name +
                               "_expect_output_0_float.bin"));
  }
  const std::vector<Comparison> results =
      CompareFolders(folder_ / "out", folder_ / "").value();
  EXPECT_TRUE(AllPassed(results));
  EXPECT_EQ(results[3].rule, "msopst:threshold=0.001,share=0.5");
  const std::tuple<const char*, const char*, const char*> edits[] = {
      {"true}", "null}",
       "attr[0].value: attribute \"transpose_x2\" has no value"},
      {"[2, 3]]", "[3, 2]]", "value_range[1]: its high end is below"},
      {"[3, 20]", "[3, 40]",
       "input_desc[0].shape: it is [2, 1, 16, 16], but ori_shape gives"},
      {"[\"float\", \"float\"]", "\"float\"", "equally many"},
      {"\"gui\": 1", "\"fuzz_impl\": \"f.py\"", "its script is not run"},
      {"MatMulV2", "Mine", "\"Mine\" is not one of"}};
  for (const auto& [from, to, message] : edits)
    EXPECT_ERROR(Write(absl::StrReplaceAll(kMsopst, {{from, to}}), {}, "bad"),
                 message);
}

TEST_F(SuiteTest, AFrozenSuiteOfVersion1IsStillJudgedByItsCase) {
  const std::string frozen = "tests/golden/frozen_suite_v1";
  const Comparison result = CompareFolders(frozen, frozen)->at(0);
  EXPECT_TRUE(result.passed);
  EXPECT_EQ(result.rule, "residual");
  EXPECT_EQ(result.file, "T_case_001_ND_float/output/y.bin");
}

TEST_F(SuiteTest, MsopstsIntegersTruncateAndItsValuesAreStored) {
  folder_.Write("v.bin", std::string("\x05\x07"));
  const GoldenReport report =
      Write(
          R"([{"case_name": "T", "op": "Add", "input_desc": [{"format": "ND", "type": "int8", "shape": [2]}, {"format": "NCHW", "type": "int8", "shape": [2], "value": "v.bin"}],
      "output_desc": [{"format": "ND", "type": "int8", "shape": [2]}]}])")
          .value();
  EXPECT_THAT(report.warnings,
              ElementsAre(HasSubstr("\"input_0\" is 0 throughout")));
  EXPECT_EQ(folder_.Read("out/test_data/data/expect/"
                         "T_case_001_ND_int8_expect_output_0_int8.bin"),
            "\x05\x07");
}

TEST_F(SuiteTest, MsopstsListedValuesTruncateAndOverrideTheirRanges) {
  ASSERT_OK(Write(
      R"([{"case_name": "net/add", "op": "Add", "compile_flag": "", "input_desc": [
      {"format": "ND", "type": "int8", "shape": [2], "value": [1.7, -2.7], "value_range": [[0, 1], [1, 2]]},
      {"format": "ND", "type": "int8", "shape": [2], "value": [1, 1]}, {"format": "ND", "type": "RESERVED", "shape": []}],
      "output_desc": [{"format": "ND", "type": "int8", "shape": [2]}]}])"));
  EXPECT_EQ(
      folder_.Read("out/test_data/data/net_add_case_001_ND_int8_input_0.bin"),
      "\x01\xFE");
}

TEST_F(SuiteTest, MsopstsDynamicShapesAllTakeTheFirstTypicalOne) {
  const std::string tensor =
      R"([{"format": "FRACTAL_NZ", "type": "float16", "shape": [[-1, 1, 16, 16], [-2]], "ori_format": "ND",
      "ori_shape": [[16, -1], [-2]], "typical_shape": [[2, 1, 16, 16], [5, 1, 16, 16]]}])";
  ASSERT_OK(
      Write(absl::StrCat(R"([{"case_name": "T", "op": "Relu", "input_desc": )",
                         tensor, R"(, "output_desc": )", tensor, "}]")));
  EXPECT_EQ(folder_
                .Read("out/test_data/data/"
                      "T_sub_case_002_FRACTAL_NZ_float16_input_0.bin")
                .size(),
            1024);
}

TEST_F(SuiteTest, MsopstsCasesForMindSporeHaveNoFormatAndSweepTheTypeFirst) {
  const std::string tensor =
      R"([{"type": ["float16", "float32"], "shape": [[1], [3]]}])";
  ASSERT_OK(Write(absl::StrCat(
      R"([{"case_name": "T", "op": "Relu", "st_mode": "ms_python_train", "input_desc": )",
      tensor, R"(, "output_desc": )", tensor, "}]")));
  EXPECT_EQ(
      folder_.Read("out/test_data/data/T_sub_2_float16_input_0.bin").size(), 6);
  EXPECT_EQ(
      folder_.Read("out/test_data/data/T_sub_3_float32_input_0.bin").size(), 4);
}

TEST_F(SuiteTest, ListedIntegersKeepAll64Bits) {
  ASSERT_OK(Write(
      R"({"op": "TransData", "inputs": [{"name": "x", "dtype": "int64", "shape": [2], "values": [9007199254740993, -1]}],
      "outputs": [{"name": "y"}]})"));
  EXPECT_THAT(ValuesOf<int64_t>(AsBytes(folder_.Read("out/output/y.bin"))),
              ElementsAre(9007199254740993, -1));
}

constexpr char kPrivate[] =
    R"({"op": "Mine", "inputs": [{"name": "a", "dtype": "bfloat16", "shape": [2, 2], "values": [[1, 2], [-3, -4]], "format": "NZ"},
    {"name": "b", "dtype": "bfloat16", "shape": [2, 2], "values": [1, 0, 1, 1]}], "outputs": [{"name": "y", "dtype": "float16", "format": "NZ"}]})";

TEST_F(SuiteTest, APrivateOperatorCanBeAnOperatorAChainOrAGraph) {
  const auto result = [](const std::string& meaning) {
    return RealsOf(WrittenGolden(
        kPrivate, {.as = {"Other=Cast", meaning}})["output/y.bin"]);
  };
  EXPECT_THAT(result("Add"), ElementsAre(2, 2, -2, -3));
  EXPECT_THAT(result("Mine=MatMul(transpose_b=true) + LeakyReLU(alpha=5e-1)"),
              ElementsAre(1, 3, -1.5, -3.5));
  EXPECT_THAT(result("ReLU+Add"), ElementsAre(2, 2, 1, 1));
  EXPECT_THAT(
      result(folder_.Write(
          "g.json", std::string(R"({"inputs": [{"name": "b"}, {"name": "y"}],
      "nodes": [{"name": "a", "op": "Add", "inputs": ["b", "b"]}, {"name": "z", "op": "Add", "inputs": ["a", "y"]}]})"))),
      ElementsAre(3, 4, -5, -7));
  const WrittenGolden chain(kPrivate, {.as = {"MatMul+ReLU"}});
  EXPECT_EQ(
      CompareFolders(chain.folder / "out", chain.folder / "out")->at(0).rule,
      "residual");
  EXPECT_ERROR(Write(kPrivate), "say which is meant with --as");
}

TEST_F(SuiteTest, TheUsersOwnResultIsStoredShardedAndCompared) {
  const std::string sharded = absl::StrReplaceAll(
      kPrivate,
      {{"\"Mine\",", R"("Mine", "dev_matrix": [2], "rule": "ulp:1",)"},
       {"\"float16\",", R"("float16", "tensor_map": [0, -1],)"}});
  ASSERT_OK(Write(sharded, {.inputs_only = true}));
  const SharedTensor a = ReadTensor(folder_ / "out/plain/a.npy").value();
  EXPECT_TRUE(SameBytes(a.ref.bytes,
                        TensorOf(kFloat32, {2, 2}, {1, 2, -3, -4}).bytes()));
  EXPECT_ERROR(CompareFolders(folder_ / "out", folder_ / "out"),
               "it has no golden for output/y.bin");
  EXPECT_ERROR(Write(sharded, {.expected = folder_ / "out"}),
               "y.npy: cannot read");
  ASSERT_OK(
      WriteArray(folder_ / "out/plain/y.npy",
                 TensorOf(kFloat64, {2, 2}, {5, 6, 7, 8}).ref().stored()));
  ASSERT_OK(Write(sharded, {.expected = folder_ / "out"}));
  const Comparison result =
      CompareOutput(
          folder_ / "out", "rank_1/y",
          Stored(TensorOf(kFloat16, {1, 2}, {7, 8 + 0x1p-7}).ref(), {"NZ"})
              .bytes())
          .value();
  EXPECT_TRUE(result.passed && result.differences == 1);
}

TEST_F(SuiteTest, PoisonChangesOnlyPaddingAndAddsAPrefill) {
  const WrittenGolden clean(kPrivate, {.as = {"MatMul"}});
  const WrittenGolden poisoned(kPrivate, {.as = {"MatMul"}, .poison = "nan"});
  EXPECT_EQ(RealsOf(poisoned["input/a.bin"]), RealsOf(clean["input/a.bin"]));
  EXPECT_EQ(std::ranges::count(
                ValuesOf<uint16_t>(poisoned["input/a.bin"].bytes), 0x7FC0),
            252);
  EXPECT_TRUE(
      SameBytes(poisoned["output/y.bin"].bytes, clean["output/y.bin"].bytes));
  EXPECT_EQ(CompareOutput(poisoned.folder / "out", "",
                          poisoned["input/y.prefill.bin"].bytes)
                ->cause->name,
            "unwritten");
  const Tensor grouped = Stored(TensorOf(kInt8, {2, 1, 1, 1}, {1, 2}).ref(),
                                {"FRACTAL_Z", "NCHW", {.groups = 2}});
  EXPECT_FALSE(Poison().InPadding(grouped.ref())->has_value());
}

TEST_F(SuiteTest, TheSamplesTreeHasTheirNamesAndIsNotItsOwnDevice) {
  EXPECT_THAT(
      Write(kPrivate, {.as = {"Add"}, .tree = "samples"})->files,
      ElementsAre("input/x1_gm.bin", "input/x2_gm.bin", "output/golden.bin"));
  EXPECT_ERROR(CompareFolders(folder_ / "out", folder_ / "out"),
               "it has no output/output.bin");
  folder_.Write("out/output/output.bin", ByteVector(512));
  EXPECT_EQ(CompareFolders(folder_ / "out", folder_ / "out")->at(0).mismatches,
            4);
  ASSERT_OK(Write(kPrivate, {.as = {"Add"}, .tree = "header"}));
  EXPECT_THAT(folder_.Read("out/golden.h"),
              HasSubstr("input_b[8] = {\n128,63,0,0,128,63,128,63,\n};"));
  ASSERT_OK(Write(kPrivate, {.as = {"Add"}}));
  EXPECT_THAT(folder_.List(), ::testing::Not(Contains("out/golden.h")));
}

TEST_F(SuiteTest, EachRanksResultsAndGradientsAreJudgedByTheirResiduals) {
  const std::string text =
      R"({"op": "MatMul", "strategy": [[2, 2], [1, 2]], "transpose_b": true, "inputs": [{"name": "a", "dtype": "float16", "shape": [64, 96]},
      {"name": "b", "dtype": "float16", "shape": [40, 96]}, {"name": "dy", "dtype": "float16", "shape": [64, 40], "role": "grad"}], "outputs": [{"name": "y"}, {"name": "da"}, {"name": "db"}]})";
  ASSERT_OK(Write(absl::StrReplaceAll(
                      text, {{"\"MatMul\",", R"("MatMul", "unit": "h100",)"}}),
                  {}, "device"));
  ASSERT_OK(Write(text));
  ASSERT_OK(Write(text, {Share::OfRank(3)}, "one"));
  for (const std::string golden : {"out", "one"}) {
    const std::vector<Comparison> results =
        CompareFolders(folder_ / golden, folder_ / "device").value();
    for (const Comparison& result : results)
      EXPECT_TRUE(result.passed && result.differences > 0)
          << TextReport({&result, 1});
  }
  EXPECT_EQ(
      CompareOutput(folder_ / "one", "rank_3/y",
                    AsBytes(folder_.Read("device/rank_3/output/y.partial.bin")))
          ->cause->name,
      "reduce-missing");
  ASSERT_OK(Write(
      R"({"op": "AllReduce", "devices": 4, "inputs": [{"name": "x", "dtype": "float16", "shape": [50]}], "outputs": [{"name": "y"}]})",
      {}, "sum"));
  EXPECT_EQ(CompareOutput(folder_ / "sum", "rank_2/y",
                          AsBytes(folder_.Read("sum/rank_2/input/x.bin")))
                ->cause->name,
            "reduce-missing");
}

Reals Drawn(const std::string& kind, const Shape& shape,
            std::optional<Range> range = {}, DataType type = kFloat64) {
  return RealsOf(DrawnTensor(*Layout::Make(type, shape),
                             {*ParseValueKind(kind), 7, range, shape},
                             Shape(shape.size(), 0), nullptr)
                     ->ref());
}

TEST(DistributionTest, EachHasItsMeanAndVariance) {
  const std::tuple<const char*, Range, double, double> expected[] = {
      {"real", {1, 3}, 2, 1.0 / 3},
      {"normal", {1, 0.5}, 1, 0.25},
      {"laplace", {-1, 0.5}, -1, 0.5},
      {"beta", {0.5, 2}, 0.2, 1 / (6.25 * 3.5)},
      {"relu", {-1, 1}, 0.25, 5.0 / 48},
      {"sigmoid", {-1, 1}, 0.5, 0.25 - std::tanh(0.5) / 2},
      {"tanh", {-1, 1}, 0, 1 - std::tanh(1)}};
  for (const auto& [kind, range, mean, variance] : expected) {
    double sum = 0;
    double squares = 0;
    for (const oracle::Real value : Drawn(kind, {40000}, range)) {
      sum += static_cast<double>(value);
      squares += static_cast<double>((value - mean) * (value - mean));
    }
    EXPECT_NEAR(sum / 40000, mean, 0.01) << kind;
    EXPECT_NEAR(squares / 40000 / variance, 1, 0.04) << kind;
  }
  const Reals softmax = Drawn("softmax", {5, 7});
  EXPECT_NEAR(std::accumulate(softmax.begin(), softmax.end(), 0.0), 1, 1e-14);
  for (double x = 1e-9; x < 600; x *= 1.37) {
    EXPECT_NEAR(PortableLog(x), std::log(x), 1e-14);
    EXPECT_NEAR(PortableExp(-x) / std::exp(-x), 1, 1e-12);
  }
}

TEST(DistributionTest, EdgeSetsHaveTheirEdges) {
  const Reals tiny = Drawn("subnormal", {100}, {}, kFloat16);
  EXPECT_GT(std::ranges::count_if(tiny,
                                  [](oracle::Real v) {
                                    return v != 0 && std::fabs(v) < 0x1p-14;
                                  }),
            60);
  EXPECT_THAT(
      Drawn("special", {200, 4, 4}, {}, kFloat16),
      ::testing::IsSupersetOf(Reals{INFINITY, -INFINITY, 65504, 0x1p-24}));
  const Reals paired = Drawn("paired", {2, 2});
  const Reals cancelling = Drawn("cancelling", {2, 2});
  EXPECT_THAT(paired, ::testing::Each(paired[0]));
  EXPECT_LT(std::fabs(cancelling[0] + cancelling[1]),
            std::fabs(cancelling[0]) / 60);
  EXPECT_EQ(std::ranges::count(Drawn("tile_edges", {20, 20}), 0), 16 * 16);
}

// A part is the same as in the whole, and a seed's bytes never change.
TEST(DistributionTest, ValuesDependOnTheirIndexAlone) {
  std::string all;
  for (int kind = 1; kind <= static_cast<int>(ValueKind::kTileEdges); ++kind) {
    const Draw draw = {static_cast<ValueKind>(kind), 1, {}, {20, 30}};
    const Tensor whole =
        DrawnTensor(*Layout::Make(kFloat32, draw.shape), draw, {0, 0}, nullptr)
            .value();
    const Tensor part =
        DrawnTensor(*Layout::Make(kFloat32, {3, 5}), draw, {15, 11}, nullptr)
            .value();
    EXPECT_TRUE(SameBytes(
        part.bytes(),
        ToPlain(*Window(whole.ref(), {{15, 11}, {3, 5}}), kFloat32)->bytes()))
        << kind;
    all += AsText(whole.bytes());
  }
  EXPECT_EQ(Checksum(AsBytes(all)), "a727c2e3e4ff24e2");
}

}  // namespace
}  // namespace npuref
