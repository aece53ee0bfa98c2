// Gradients, collectives and graphs over dies, from case file to folder.

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "npuref/base/text.h"
#include "npuref/catalog/graph/die_plan.h"
#include "npuref/ops/strategy_search.h"
#include "npuref/serialization/graph_json.h"
#include "npuref/tests/golden/golden_folder.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;

oracle::Real Inner(const TensorRef& a, const TensorRef& b) {
  const Reals x = RealsOf(a);
  const Reals y = RealsOf(b);
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0L);
}

// The product is linear in each operand, so <dA, A> = <dY, Y> = <dB, B>.
TEST(GradientTest, IsTheTrueOneTimesTheRepeatsUnderEveryStrategy) {
  for (const MatMulShapes& shapes : {MatMulShapes{{4, 6}, {6, 2}},
                                     {{2, 6, 4}, {6, 2}, true},
                                     {{1, 4, 6}, {2, 2, 6}, false, true},
                                     {{6, 4}, {2, 6}, true, true}}) {
    Shape out = shapes.Extents().value();
    out.erase(out.size() - 2);
    const auto text = [&](const std::string& more) {
      const auto input = [](const char* name, const Shape& shape) {
        return absl::StrCat(R"({"name": ")", name,
                            R"(", "dtype": "int8", "shape": )",
                            ToString(shape));
      };
      return absl::StrCat(
          R"({"op": "MatMul", "transpose_a": )",
          shapes.transpose_a ? "true" : "false", R"(, "transpose_b": )",
          shapes.transpose_b ? "true" : "false", more, R"(, "inputs": [)",
          input("a", shapes.a), "},", input("b", shapes.b), "},",
          input("dy", out), R"(, "role": "grad"}],
                          "outputs": [{"name": "y"}, {"name": "da", "format": "NZ"}, {"name": "db"}]})");
    };
    const WrittenGolden plain(text(""));
    EXPECT_EQ(Inner(plain["output/da.bin"], plain["input/a.bin"]),
              Inner(plain["input/dy.bin"], plain["output/y.bin"]));
    EXPECT_EQ(Inner(plain["output/db.bin"], plain["input/b.bin"]),
              Inner(plain["input/dy.bin"], plain["output/y.bin"]));
    std::vector<RankedStrategy> all =
        SearchStrategies(shapes, 4, kInt8, {}).value();
    if (shapes.a == Shape{4, 6})
      all.push_back({{{2, 2}, {2, 2}}});  // The gathered form.
    for (const RankedStrategy& ranked : all) {
      const WrittenGolden golden(
          text(absl::StrCat(R"(, "devices": 4, "strategy": ")",
                            ranked.strategy.ToString(), "\"")));
      const int64_t factor = golden.manifest.root["gradient_factor"].Integer();
      EXPECT_EQ(factor, golden.manifest.root["plan"]["repeats"].Integer());
      for (const std::string file : {"output/da.bin", "output/db.bin"}) {
        Reals want = RealsOf(plain[file]);
        for (oracle::Real& value : want) value *= factor;
        EXPECT_EQ(RealsOf(golden[file]), want) << ranked.strategy.ToString();
        EXPECT_TRUE(golden.IsSliceOfWhole("rank_3/" + file));
      }
    }
  }
}

TEST(DistributedGoldenTest, ACollectiveHasAnInputAndAnOutputOnEachRank) {
  const WrittenGolden golden(
      R"({"op": "ReduceScatter", "devices": 2, "split_axis": 1,
    "inputs": [{"name": "x", "dtype": "int16", "shape": [1, 2], "range": [0, 999], "format": "NZ"}], "outputs": [{"name": "y"}]})");
  const Reals first = RealsOf(golden["rank_0/input/x.bin"]);
  const Reals second = RealsOf(golden["rank_1/input/x.bin"]);
  EXPECT_NE(first, second);
  EXPECT_EQ(RealsOf(golden["rank_1/output/y.bin"]),
            Reals{first[1] + second[1]});
}

TEST(DistributedGoldenTest, RedistributesToMoreRanksWithACast) {
  const WrittenGolden golden(
      R"({"op": "Redistribute", "from": {"dev_matrix": [2], "tensor_map": [0, -1]}, "to": {"dev_matrix": [3], "tensor_map": [-1, 0]},
    "inputs": [{"name": "x", "dtype": "int8", "shape": [2, 3]}], "outputs": [{"name": "y", "dtype": "float16", "format": "NZ"}]})");
  const Reals x = RealsOf(golden["input/x.bin"]);
  EXPECT_EQ(RealsOf(golden["rank_2/output/y.bin"]), (Reals{x[2], x[5]}));
  EXPECT_EQ(golden.manifest.root["plan"]["bytes_moved"].Integer(), 4);
}

TEST(DistributedGoldenTest, ElementwiseOperatorsWorkAlone) {
  const std::string x =
      R"("inputs": [{"name": "x", "dtype": "float16", "shape": [2, 3]})";
  const WrittenGolden add(
      R"({"op": "Add", )" + x +
      R"(, {"name": "b", "dtype": "float16", "shape": [2, 1]}], "outputs": [{"name": "y", "dtype": "float32"}]})");
  const WrittenGolden leaky(
      R"({"op": "LeakyReLU", "alpha": 0.25, )" + x +
      R"(], "outputs": [{"name": "y", "dtype": "float32"}]})");
  const WrittenGolden cast(
      R"({"op": "Cast", "round": "floor", )" + x +
      R"(], "outputs": [{"name": "y", "dtype": "int4"}]})");
  const Reals values = RealsOf(add["input/x.bin"]);
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(RealsOf(add["output/y.bin"])[i],
              values[i] + RealsOf(add["input/b.bin"])[i / 3]);
    EXPECT_EQ(RealsOf(leaky["output/y.bin"])[i],
              std::max(values[i], values[i] / 4));
    EXPECT_EQ(RealsOf(cast["output/y.bin"])[i], std::floor(values[i]));
  }
}

constexpr char kGraph[] = R"({"op": "Graph", "dies": $dies,
  "inputs": [{"name": "x", "dtype": "float16", "shape": [$n, 5, 24, 6], "format": "NCHW"}],
  "parameters": [{"name": "w", "dtype": "float16", "shape": [5, 5, $k, 3], "format": "FRACTAL_Z"}, {"name": "b", "dtype": "float16", "shape": [5, 1, 1]},
                 {"name": "m", "dtype": "float16", "shape": [6, 2]}],
  "nodes": [{"name": "t", "op": "TransData", "inputs": ["x"], "format": "NC1HWC0"},
            {"name": "c", "op": "Conv2D", "inputs": ["t", "w"], "dtype": "float16", "attrs": {"pads": [$top, $bottom, 1, 1], "strides": [$s, 1], "dilations": [$d, 1]}},
            {"name": "sum", "op": "Add", "inputs": ["c", "b"]},
            {"name": "r", "op": "ReLU", "inputs": ["sum"]},
            {"name": "y", "op": "MatMul", "inputs": ["r", "m"], "format": "NZ"}],
  "outputs": ["r", "y"]})";

std::string GraphText(int64_t dies, int64_t n, int64_t taps = 3,
                      int64_t stride = 1, int64_t dilation = 1,
                      int64_t top = 1) {
  return absl::StrReplaceAll(
      kGraph, {{"$dies", absl::StrCat(dies)},
               {"$n", absl::StrCat(n)},
               {"$k", absl::StrCat(taps)},
               {"$s", absl::StrCat(stride)},
               {"$d", absl::StrCat(dilation)},
               {"$top", absl::StrCat(top)},
               {"$bottom", absl::StrCat((taps - 1) * dilation - top)}});
}

TEST(DieTest, GatheredOutputsEqualTheUncutOnes) {
  Random random(1);
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    const int64_t dies = random.Between(2, 4);
    const int64_t n = random.OneIn(3) ? dies : 1;
    const int64_t taps = random.Between(1, 6);
    const int64_t stride = random.Between(1, 2);
    const int64_t dilation = random.Between(1, 3);
    const int64_t top = random.Between(0, (taps - 1) * dilation);
    const WrittenGolden uncut(GraphText(1, n, taps, stride, dilation, top));
    const WrittenGolden cut(GraphText(dies, n, taps, stride, dilation, top));
    EXPECT_EQ(cut.manifest.root["plan"]["cut_type"].Text(),
              n == 1 ? "CutH" : "CutN");
    for (const char* file : {"output/r.bin", "output/y.bin"})
      EXPECT_TRUE(SameBytes(cut[file].bytes, uncut[file].bytes)) << i;
    EXPECT_EQ(ElementCount(cut["die_1/output/r.bin"].layout.shape()) * dies,
              ElementCount(cut["output/r.bin"].layout.shape()));
    EXPECT_TRUE(cut.IsSliceOfWhole("die_1/output/r.bin"));
  }
}

absl::StatusOr<DiePlan> PlanOf(const std::string& text) {
  const JsonField root = JsonField::Parse(text).value();
  const Graph graph = ReadGraph(root);
  return root.status().ok() ? DiePlan::Make(graph, 2) : root.status();
}

std::vector<std::string> StepsOf(
    const std::vector<std::pair<std::string, std::string>>& edits,
    int64_t n = 1) {
  const DiePlan plan =
      PlanOf(absl::StrReplaceAll(GraphText(2, n), edits)).value();
  std::vector<std::string> names;
  for (const DiePlan::Step& step : plan.steps) names.push_back(step.name);
  return names;
}

TEST(DieTest, InsertsEachStepWhereItIsNeeded) {
  EXPECT_THAT(StepsOf({}, 2), ElementsAre("Slice_mds_0", "HcomAllGather_mds_0",
                                          "HcomAllGather_mds_1"));
  EXPECT_THAT(StepsOf({}),
              ElementsAre("Slice_mds_0", "Halo_mds_0", "HcomAllGather_mds_0",
                          "HcomAllGather_mds_1"));
  EXPECT_EQ(PlanOf(GraphText(2, 1))->steps[1].slices[1],
            (Slice{{0, 0, 11, 0}, {1, 5, 13, 6}}));
  // A value of 3 is not a split.
  EXPECT_THAT(StepsOf({{R"(["sum"])",
                        R"(["sum"], "cut_support": [[3, 0, 3], [3, 0, 3]])"}}),
              ElementsAre("Slice_mds_0", "Halo_mds_0", "HcomAllGather_mds_0"));
  const std::pair<std::string, std::string> gradient = {
      R"(["sum"])", R"(["sum"], "gradient": true)"};
  EXPECT_THAT(StepsOf({gradient}), ::testing::Contains("HcomAllReduce_mds_0"));
  EXPECT_EQ(StepsOf({gradient}, 2), StepsOf({}, 2));
  EXPECT_EQ(StepsOf({gradient,
                     {R"("MatMul", "inputs": ["r", "m"])",
                      R"("HcomAllReduce", "inputs": ["r"])"}}),
            StepsOf({}));
}

TEST(DieTest, AReduceAveragesTheDies) {
  const WrittenGolden golden(
      R"({"op": "Graph", "inputs": [{"name": "x", "dtype": "float32", "shape": [1, 1, 2, 1], "format": "NCHW"}],
    "nodes": [{"name": "g", "op": "Cast", "inputs": ["x"], "gradient": true}]})");
  const Reals x = RealsOf(golden["input/x.bin"]);
  EXPECT_EQ(RealsOf(golden["output/g.bin"]), Reals(2, (x[0] + x[1]) / 2));
}

TEST(DieTest, ChoosesTheCutTypeFromTheInputs) {
  const auto type = [](const std::string& shape,
                       const std::string& format = "NCHW") {
    return Name(PlanOf(R"({"nodes": [], "inputs": [{"name": "x", "format": ")" +
                       format + R"(", "shape": )" + shape + "}]}")
                    ->cut_type);
  };
  EXPECT_EQ(type("[2, 1, 224, 224]"), "CutN");
  EXPECT_EQ(type("[1, 1, 224, 224]"), "CutH");
  EXPECT_EQ(type("[1, 1, 1, 224]"), "NoCut");
  EXPECT_EQ(type("[1, 1, 1, 224]", "HWCN"), "CutN");
  EXPECT_EQ(type("[2, 2, 2, 2]", "ND"), "NoCut");
  EXPECT_EQ(type("[2, -1, 1, 1]"), "DynamicCutN");
  EXPECT_EQ(type("[-1, 1, 2, 1]"), "DynamicCutH");
  EXPECT_EQ(type("[-1, 1, -1, 1]"), "DynamicCutAll");
}

TEST(DieTest, RefusesABadGraph) {
  const auto edited = [](const char* from, const char* to) {
    return PlanOf(absl::StrReplaceAll(GraphText(2, 1), {{from, to}}));
  };
  EXPECT_ERROR(edited(R"(["c", "b"])", R"(["c", "r"])"),
               "the graph has a cycle through");
  EXPECT_ERROR(edited(R"(["c", "b"])", R"(["c", "z"])"),
               "inputs of \"sum\": there is no node \"z\"");
  EXPECT_ERROR(edited("ReLU", "Gelu"),
               "node \"r\": operator \"Gelu\" is not one of MatMul");
  EXPECT_ERROR(edited("strides", "stride"),
               "\"stride\"; the options of Conv2D are strides");
  EXPECT_ERROR(edited("[1, 1, 1, 1]", "[1, 0, 1, 1]"),
               "is 23, which its cut of 2 does not divide");
  EXPECT_ERROR(
      edited(R"(["sum"])", R"(["sum"], "cut_support": [[0, 0, 4], []])"),
      "from 0 to 3");
  EXPECT_ERROR(
      edited(R"(["sum"])", R"(["sum"], "cut_support": [[0, 0, 1], []])"),
      "cannot compute");
}

}  // namespace
}  // namespace npuref
