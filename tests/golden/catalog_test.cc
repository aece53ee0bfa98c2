// A case, a graph and "as" read an operator's options from one entry, and so
// agree. tests/python/catalog_test.py adds C and Python.

#include <string>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "npuref/serialization/json/json.h"
#include "npuref/tests/golden/golden_folder.h"

namespace npuref {
namespace {

constexpr char kOperands[] = R"("inputs": [
    {"name": "a", "dtype": "float32", "shape": [2, 6, 90]},
    {"name": "b", "dtype": "float32", "shape": [2, 90, 5]}])";

// A case of those operands whose output is y.
std::string CaseWith(const std::string& keys) {
  return absl::Substitute(
      R"({$0, $1, "outputs": [{"name": "y", "dtype": "float32"}]})", keys,
      kOperands);
}

TEST(CatalogTest, AsMatMulTakesSplitK) {
  const WrittenGolden whole(CaseWith(R"("op": "MatMul")"));
  const WrittenGolden split(CaseWith(R"("op": "MatMul", "split_k": 3)"));
  const WrittenGolden own(CaseWith(R"("op": "Own", "attrs": {"split_k": 3})"),
                          {.as = {"MatMul"}});
  EXPECT_TRUE(
      SameBytes(own["output/y.bin"].bytes, split["output/y.bin"].bytes));
  EXPECT_FALSE(
      SameBytes(own["output/y.bin"].bytes, whole["output/y.bin"].bytes));
}

TEST(CatalogTest, AGraphTakesBatchMatMul) {
  const WrittenGolden alone(CaseWith(R"("op": "BatchMatMul")"));
  const WrittenGolden graph(absl::Substitute(
      R"({"op": "Graph", $0, "outputs": ["y"],
          "nodes": [{"name": "y", "op": "BatchMatMul", "inputs": ["a", "b"]}]})",
      kOperands));
  EXPECT_TRUE(
      SameBytes(graph["output/y.bin"].bytes, alone["output/y.bin"].bytes));
}

TEST(CatalogTest, AConvolutionsManifestHasItsUnit) {
  const WrittenGolden golden(R"({"op": "Conv2D", "unit": "exact",
    "inputs": [{"name": "x", "dtype": "float16", "shape": [1, 4, 5, 5], "format": "NCHW"},
               {"name": "w", "dtype": "float16", "shape": [3, 4, 2, 2], "format": "NCHW"}],
    "outputs": [{"name": "y"}]})");
  EXPECT_EQ(JsonField::Parse(golden.folder.Read("out/manifest.json"))
                .value()["unit"]
                .Text(),
            "exact");
}

}  // namespace
}  // namespace npuref
