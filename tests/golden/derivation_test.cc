// Which outputs of a golden folder get the default rule "residual", and that it
// is right for them. Another unit's golden plays the correct device.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden_judge.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/tests/golden/golden_folder.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::Contains;
using ::testing::HasSubstr;

// The text has UNIT where a unit may be named.
void ExpectOnlyCorrectDevicesPass(const std::string& text) {
  SCOPED_TRACE(text);
  const WrittenGolden golden(absl::StrReplaceAll(text, {{"UNIT", ""}}));
  const WrittenGolden device(
      absl::StrReplaceAll(text, {{"UNIT", R"("unit": "block=8,align=23",)"}}));
  int64_t differences = 0;
  for (const GoldenFile& file : golden.manifest.files) {
    if (!file.name.IsResult()) continue;
    const auto judged = [&](Bytes actual) {
      return GoldenJudge::Open(golden.folder / "out", {}, nullptr)
          ->Compare(file, actual)
          .value();
    };
    const TensorRef correct = device[file.name.File()];
    const Comparison pass = judged(correct.bytes);
    EXPECT_TRUE(pass.passed && pass.rule == "residual")
        << TextReport({&pass, 1});
    differences += pass.differences;
    Reals values = RealsOf(correct);
    values[values.size() / 3] += 0.5 + std::fabs(values[values.size() / 3]) / 4;
    const Tensor wrong =
        TensorOf(file.layout.type(), file.layout.shape(), values);
    const Comparison failure =
        judged(Tensor::Copy(wrong.ref(), file.layout)->bytes());
    ASSERT_EQ(failure.mismatches, 1) << file.name.File();
    EXPECT_EQ(failure.first[0].coordinate,
              Unravel(std::ssize(values) / 3, file.layout.shape()));
  }
  EXPECT_GT(differences, 0);
}

TEST(DerivationTest, CoversStepsBeforeAndAfterAProduct) {
  ExpectOnlyCorrectDevicesPass(R"({"op": "Graph", "dies": 2, "outputs": ["y"],
    "inputs": [{"name": "a", "dtype": "float32", "shape": [32, 300]},
               {"name": "b", "dtype": "float16", "shape": [300, 40]},
               {"name": "r", "dtype": "float16", "shape": [32, 40]}],
    "nodes": [{"name": "h", "op": "Cast", "inputs": ["a"], "dtype": "float16"},
      {"name": "p", "op": "MatMul", "inputs": ["h", "b"], "attrs": {UNIT "round": "rint"}, "dtype": "float16"},
      {"name": "s", "op": "Add", "inputs": ["r", "p"], "dtype": "float32"},
      {"name": "l", "op": "LeakyReLU", "inputs": ["s"], "attrs": {"alpha": 0.1}},
      {"name": "y", "op": "TransData", "inputs": ["l"], "format": "FRACTAL_NZ"}]})");
}

TEST(DerivationTest, CoversAGroupedConvolutionWithAnAddOverDies) {
  for (const char* addend : {"[1, 24, 12, 10]", "[24, 1, 1]"}) {
    ExpectOnlyCorrectDevicesPass(absl::Substitute(
        R"({"op": "Graph", "dies": 2, "outputs": ["y"],
    "inputs": [{"name": "x", "dtype": "float16", "shape": [1, 40, 12, 10], "format": "NCHW"},
               {"name": "r", "dtype": "float32", "shape": $0}],
    "parameters": [{"name": "w", "dtype": "float16", "shape": [24, 20, 3, 3], "format": "NCHW"}],
    "nodes": [{"name": "c", "op": "Conv2D", "inputs": ["x", "w"], "attrs": {UNIT "groups": 2, "pads": [1, 1, 1, 1]}},
      {"name": "s", "op": "Add", "inputs": ["c", "r"]},
      {"name": "y", "op": "ReLU", "inputs": ["s"]}]})",
        addend));
  }
}

TEST(DerivationTest, CoversGradientsOverBatchesRepeatsAndNarrowReductions) {
  for (const char* keys :
       {"", R"("strategy": [[2, 2, 1], [1, 2]], "devices": 16,)",
        R"("strategy": [[2, 2, 2], [2, 1]], "reduce_dtype": "float16",)"}) {
    ExpectOnlyCorrectDevicesPass(absl::Substitute(
        R"({"op": "BatchMatMul", UNIT $0 "outputs": [{"name": "y"}, {"name": "da"}, {"name": "db"}],
    "inputs": [{"name": "a", "dtype": "float16", "shape": [4, 24, 64]},
               {"name": "b", "dtype": "float16", "shape": [64, 40]},
               {"name": "dy", "dtype": "float16", "shape": [4, 24, 40], "role": "grad"}]})",
        keys));
  }
  ExpectOnlyCorrectDevicesPass(
      R"({"op": "BatchMatMul", UNIT "transpose_a": true, "transpose_b": true,
    "outputs": [{"name": "y"}, {"name": "da"}, {"name": "db"}],
    "inputs": [{"name": "a", "dtype": "bfloat16", "shape": [3, 1, 50, 24]},
               {"name": "b", "dtype": "bfloat16", "shape": [1, 2, 40, 50]},
               {"name": "dy", "dtype": "bfloat16", "shape": [3, 2, 24, 40], "role": "grad"}]})");
}

TEST(DerivationTest, TwoProductsInARowAreComparedExactlyWithAWarning) {
  const WrittenGolden golden(R"({"op": "Graph", "outputs": ["y"],
    "inputs": [{"name": "a", "dtype": "float32", "shape": [8, 8]}],
    "nodes": [{"name": "p", "op": "MatMul", "inputs": ["a", "a"]},
              {"name": "y", "op": "MatMul", "inputs": ["p", "a"]}]})");
  const Comparison result =
      CompareOutput(golden.folder / "out", "y", golden["input/a.bin"].bytes)
          .value();
  EXPECT_EQ(result.rule, "exact");
  EXPECT_THAT(result.warnings, Contains(HasSubstr("compared exactly")));
}

TEST(DerivationTest, TheUsersOwnGoldenGetsTheRuleIfItIsTheProduct) {
  const std::string text =
      R"({"op": "MatMulCustom", "outputs": [{"name": "y", "dtype": "float32"}],
    "inputs": [{"name": "a", "dtype": "float16", "shape": [32, 500]},
               {"name": "b", "dtype": "float16", "shape": [500, 24]}]})";
  const WrittenGolden inputs(text, {.inputs_only = true});
  for (const bool is_product : {true, false}) {
    const auto result = [&](const std::string& unit) {
      return MatMul(inputs["input/a.bin"], inputs["input/b.bin"],
                    {.unit = unit, .relu = !is_product})
          .value();
    };
    ASSERT_OK(
        WriteArray(inputs.folder / "y.npy", result("exact").ref().stored()));
    const WrittenGolden golden(text, {.expected = inputs.folder / "."});
    const Comparison verdict =
        CompareOutput(golden.folder / "out", "y", result("h100").bytes())
            .value();
    EXPECT_EQ(verdict.passed, is_product);
    EXPECT_EQ(verdict.rule, is_product ? "residual" : "exact");
    EXPECT_EQ(verdict.warnings.empty(), is_product);
  }
}

TEST(DerivationTest, ABlindPassIsAnErrorUnlessAnotherOutputFails) {
  const WrittenGolden golden(
      R"({"op": "Graph", "dies": 1, "outputs": ["y", "z"],
    "inputs": [{"name": "a", "dtype": "float32", "shape": [1, 1], "values": ["nan"]},
               {"name": "b", "dtype": "float32", "shape": [1, 1], "values": [2]}],
    "nodes": [{"name": "y", "op": "MatMul", "inputs": ["a", "b"]},
              {"name": "z", "op": "Add", "inputs": ["b", "b"]}]})");
  const std::string out = golden.folder / "out";
  EXPECT_ERROR(CompareFolders(out, out),
               "output/y.bin: the golden holds no number");
  golden.folder.Write("device/y.bin", golden["output/y.bin"].bytes);
  golden.folder.Write("device/z.bin", golden["input/b.bin"].bytes);
  const std::vector<Comparison> results =
      CompareFolders(out, golden.folder / "device").value();
  EXPECT_TRUE(results[0].blind);
  EXPECT_FALSE(results[1].passed);
}

}  // namespace
}  // namespace npuref
