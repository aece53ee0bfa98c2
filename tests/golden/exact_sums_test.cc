// Exact sums: that every correct device gives the same bytes, that every k
// counts in every tile, and that an impossible case names its type.

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/catalog/call.h"
#include "npuref/golden/compare.h"
#include "npuref/tests/golden/golden_folder.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string MatMulCase(const std::string& type, const std::string& out_type,
                       int64_t m, int64_t k, int64_t n,
                       const std::string& keys = "",
                       const std::string& more_inputs = "") {
  return absl::Substitute(
      R"({"op": "MatMul", "exact_sums": true, $5 "outputs": [{"name": "y", "dtype": "$1"}],
      "inputs": [{"name": "a", "dtype": "$0", "shape": [$2, $3]},
                 {"name": "b", "dtype": "$0", "shape": [$3, $4]} $6]})",
      type, out_type, m, k, n, keys, more_inputs);
}

absl::StatusOr<GoldenReport> Written(const std::string& text) {
  const Folder folder;
  return WriteGolden(folder.Write("case.json", text), folder / "out");
}

struct Sizes {
  const char* type;
  const char* out_type;
  int64_t m;
  int64_t k;
  int64_t n;
  // What the narrowest type on the way holds.
  Real limit;
};

constexpr Sizes kSizes[] = {{"float32", "float32", 5, 3, 4, 1 << 23},
                            {"float16", "float16", 33, 100, 20, 2048},
                            {"float16", "float16", 32, 9000, 48, 2048},
                            {"bfloat16", "bfloat16", 16, 20000, 32, 256},
                            {"bfloat16", "bfloat16", 1, 7168, 32, 256},
                            {"bfloat16", "bfloat16", 1, 400, 1, 256},
                            {"float8_e5m2", "float32", 16, 9000, 16, 8192},
                            {"float4_e2m1", "float8_e4m3fn", 16, 500, 16, 16},
                            {"int8", "int8", 18, 300, 19, 127}};

TEST(ExactSumsTest, NoPartialSumCanRoundAndEveryKCountsInEveryTile) {
  for (const auto& [type, out_type, m, depth, n, limit] : kSizes) {
    SCOPED_TRACE(MatMulCase(type, out_type, m, depth, n));
    const WrittenGolden golden(MatMulCase(type, out_type, m, depth, n));
    const Reals a = RealsOf(golden["input/a.bin"]);
    const Reals b = RealsOf(golden["input/b.bin"]);
    const Reals y = RealsOf(golden["output/y.bin"]);
    const int64_t across = CeilDiv(n, 16);
    std::vector<uint8_t> counts(CeilDiv(m, 16) * across * depth);
    Real largest = 0;
    for (int64_t i = 0; i < m * n; ++i) {
      Real positive = 0;
      Real negative = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const Real product = a[i / n * depth + k] * b[k * n + i % n];
        if (product == 0) continue;
        ASSERT_EQ(product, static_cast<int64_t>(product));
        (product > 0 ? positive : negative) += product;
        counts[(i / n / 16 * across + i % n / 16) * depth + k] = 1;
      }
      largest = std::max({largest, positive, -negative});
      ASSERT_EQ(y[i], positive + negative);
    }
    EXPECT_LE(largest, limit);
    EXPECT_GT(largest, limit / 16);
    EXPECT_EQ(std::ranges::count(counts, 0), 0);
    EXPECT_GE(std::set<Real>(y.begin(), y.end()).size(),
              std::min<size_t>(y.size(), 8));
  }
}

// The text has UNIT where a unit may be named. Each variant replaces it.
void ExpectTheSameResults(const std::string& text,
                          const std::vector<std::string>& variants) {
  SCOPED_TRACE(text);
  const WrittenGolden golden(absl::StrReplaceAll(text, {{"UNIT", ""}}));
  for (const std::string& variant : variants) {
    const WrittenGolden device(absl::StrReplaceAll(text, {{"UNIT", variant}}));
    for (const GoldenFile& file : golden.manifest.files) {
      if (!file.name.folder.empty()) continue;
      const Reals values = RealsOf(golden[file.name.File()]);
      EXPECT_TRUE(RealsOf(device[file.name.File()]) == values)
          << file.name.File() << " with " << variant;
      EXPECT_GT(std::set<Real>(values.begin(), values.end()).size(), 1);
    }
  }
}

// The output of a case, if its type were float32, is still within its own type.
void ExpectNoRoundingAtTheOutput(const std::string& text) {
  const WrittenGolden golden(absl::StrReplaceAll(text, {{"UNIT", ""}}));
  const JsonField root = golden.manifest.root["case"];
  std::map<std::string, TensorRef> inputs;
  for (const JsonField& input : root["inputs"].Items()) {
    const std::string name = input["name"].Text();
    inputs.emplace(name, golden["input/" + name + ".bin"]);
  }
  const std::string options =
      absl::StrCat(R"({"out_dtype": "float32")",
                   root["group_size"] ? R"(, "group_size": 128})" : "}");
  EXPECT_TRUE(RealsOf(CallOperator("MatMul", inputs, options)->at(0).ref()) ==
              RealsOf(golden["output/y.bin"]))
      << text;
}

constexpr char kTruncating[] = R"("unit": "block=4,align=23",)";
constexpr char kRing[] =
    R"("strategy": [[1, 4], [4, 1]], "reduce_dtype": "bfloat16", "reduce_order": "ring",)";

TEST(ExactSumsTest, EveryQuantisedFormIsTheSameOnEveryDevice) {
  const auto extra = [](const char* role, const char* type, const char* shape) {
    return absl::Substitute(
        R"(, {"name": "$0", "role": "$0", "dtype": "$1", "shape": $2})", role,
        type, shape);
  };
  const std::string bias = extra("bias", "float32", "[32]");
  const std::string mx = extra("a_scale", "float8_e8m0", "[32, 64]") +
                         extra("b_scale", "float8_e8m0", "[64, 32]");
  const std::string blocks = extra("a_scale", "float32", "[32, 16]") +
                             extra("b_scale", "float32", "[16, 1]");
  const std::string scales = extra("scale", "float32", "[32]") +
                             extra("token_scale", "float32", "[32]");
  const std::string weights = absl::StrReplaceAll(
      MatMulCase("bfloat16", "bfloat16", 32, 2048, 32,
                 R"(UNIT "group_size": 128,)",
                 extra("b_scale", "bfloat16", "[16, 32]") +
                     extra("b_offset", "bfloat16", "[16, 32]") + bias),
      {{R"("b", "dtype": "bfloat16")", R"("b", "dtype": "int4")"}});
  const std::string narrow = R"("unit": "block=32,align=13,result=13",)";
  const std::pair<std::string, std::vector<std::string>> cases[] = {
      {MatMulCase("bfloat16", "bfloat16", 32, 2048, 32, "UNIT", bias),
       {kTruncating, kRing}},
      {MatMulCase("float8_e4m3fn", "bfloat16", 32, 2048, 32, "UNIT", mx),
       {narrow, kRing}},
      {MatMulCase("float8_e4m3fn", "bfloat16", 32, 2048, 32, "UNIT",
                  blocks + bias),
       {narrow, kRing}},
      {MatMulCase("int8", "float16", 32, 2048, 32, "UNIT", scales), {}},
      {MatMulCase("int8", "bfloat16", 32, 2048, 32, "UNIT", scales + bias), {}},
      {MatMulCase("int8", "int8", 32, 2048, 32, "UNIT",
                  extra("scale", "uint64", "[32]")),
       {}},
      {weights, {kTruncating, kRing}}};
  for (const auto& [text, variants] : cases) {
    ExpectTheSameResults(text, variants);
    ExpectNoRoundingAtTheOutput(text);
  }
}

TEST(ExactSumsTest,
     GradientsConvolutionsAndCollectivesAreTheSameOnEveryDevice) {
  ExpectTheSameResults(
      R"({"op": "MatMul", "exact_sums": true, UNIT "transpose_b": true,
    "outputs": [{"name": "y", "dtype": "bfloat16"}, {"name": "da", "dtype": "bfloat16"}, {"name": "db", "dtype": "bfloat16"}],
    "inputs": [{"name": "a", "dtype": "bfloat16", "shape": [1024, 64]},
               {"name": "b", "dtype": "bfloat16", "shape": [2048, 64]},
               {"name": "dy", "dtype": "bfloat16", "shape": [1024, 2048], "role": "grad"}]})",
      {R"("strategy": [[4, 2], [4, 2]], "reduce_dtype": "bfloat16",)"});
  const std::string conv =
      R"({"op": "Graph", "dies": 1, "exact_sums": true, "outputs": ["y"],
    "inputs": [{"name": "x", "dtype": "bfloat16", "shape": [1, 8, 8, 600], "format": "NHWC"},
               {"name": "r", "dtype": "bfloat16", "shape": [16]}],
    "parameters": [{"name": "w", "dtype": "bfloat16", "shape": [16, 600, 3, 3], "format": "NCHW"}],
    "nodes": [{"name": "c", "op": "Conv2D", "inputs": ["x", "w"], "dtype": "bfloat16", "attrs": {UNIT "pads": [1, 1, 1, 1]}},
      {"name": "s", "op": "Add", "inputs": ["c", "r"]},
      {"name": "y", "op": "LeakyReLU", "inputs": ["s"], "attrs": {"alpha": 0.125}}]})";
  ExpectTheSameResults(conv, {kTruncating});
  EXPECT_ERROR(
      Written(absl::StrReplaceAll(conv, {{"UNIT", ""}, {"0.125", "0.1"}})),
      "use a power of two");
  const std::string sum =
      R"({"op": "AllReduce", "exact_sums": true, "devices": 40, UNIT
    "inputs": [{"name": "x", "dtype": "float8_e4m3fn", "shape": [64]}], "outputs": [{"name": "y"}]})";
  const WrittenGolden in_order(absl::StrReplaceAll(sum, {{"UNIT", ""}}));
  const WrittenGolden wide(
      absl::StrReplaceAll(sum, {{"UNIT", R"("reduce_dtype": "float32",)"}}));
  EXPECT_EQ(RealsOf(in_order["rank_0/output/y.bin"]),
            RealsOf(wide["rank_0/output/y.bin"]));
}

TEST(ExactSumsTest, TheRuleIsExactWithEitherZero) {
  const WrittenGolden golden(MatMulCase("bfloat16", "bfloat16", 32, 4096, 32));
  Reals y = RealsOf(golden["output/y.bin"]);
  const auto judged = [&] {
    return CompareOutput(golden.folder / "out", "y",
                         TensorOf(kBFloat16, {32, 32}, y).bytes())
        .value();
  };
  std::ranges::replace(y, 0, -0.0);
  EXPECT_TRUE(judged().passed && judged().differences > 0);
  EXPECT_EQ(judged().rule, "exact");
  y[7] += 1;
  EXPECT_EQ(judged().mismatches, 1);
}

TEST(ExactSumsTest, ValuesDependOnlyOnTheSeedTheNameAndTheIndex) {
  const std::string text =
      MatMulCase("bfloat16", "bfloat16", 2, 12000, 32, kRing);
  const WrittenGolden whole(text);
  EXPECT_EQ(whole.file("input/a.bin").checksum, "2142923b52cfeafd");
  EXPECT_EQ(whole.file("input/b.bin").checksum, "8bac6cf88632c549");
  ThreadPool pool(2);
  const WrittenGolden one(
      absl::StrReplaceAll(text, {{R"("exact_sums": true,)", ""}}),
      {.share = Share::OfRank(3), .exact_sums = true}, &pool);
  for (const char* name : {"rank_3/input/a.bin", "rank_3/output/y.bin"})
    EXPECT_TRUE(SameBytes(one[name].bytes, whole[name].bytes));
  // The judge makes the inputs again, and finds the cause by them.
  const Tensor partial =
      ToPlain(whole["rank_3/output/y.partial.bin"], kBFloat16).value();
  EXPECT_EQ(CompareOutput(one.folder / "out", "rank_3/y", partial.bytes())
                ->cause->name,
            "reduce-missing");
}

TEST(ExactSumsTest, SaysWhatItCannotDo) {
  EXPECT_ERROR(
      Written(MatMulCase("bfloat16", "bfloat16", 1, 4096, 1)),
      "bfloat16, the type of \"y\", leaves room for whole numbers up to 256");
  EXPECT_ERROR(Written(MatMulCase("float16", "float32", 1, 4096, 1, kRing)),
               "bfloat16, the reduction's type,");
  EXPECT_ERROR(Written(MatMulCase("float8_e5m2", "float32", 1, 20000, 1)),
               "the 13-bit accumulator for float8_e5m2");
  EXPECT_ERROR(
      Written(MatMulCase(
          "float16", "float32", 1, 4, 1, "",
          R"(, {"name": "c", "dtype": "float32", "shape": [1], "values": [1]})")),
      "has values of its own");
  EXPECT_THAT(
      Written(MatMulCase("bfloat16", "bfloat16", 17, 4096, 17))->warnings,
      ElementsAre(HasSubstr("do not use every k")));
  EXPECT_THAT(
      Written(
          MatMulCase(
              "float16", "float32", 2, 4, 2, "",
              R"(, {"name": "c", "dtype": "float32", "shape": [2], "range": [0, 1]})"))
          ->warnings,
      Contains(HasSubstr("not by its range")));
}

}  // namespace
}  // namespace npuref
