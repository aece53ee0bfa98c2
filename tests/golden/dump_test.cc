#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/check_dump.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/format.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/tensor_file.h"
#include "npuref/serialization/wire_writer.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/comparison.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::HasSubstr;

class DumpTest : public ::testing::Test {
 protected:
  // The last tensor is the output.
  std::string Dump(const std::string& name,
                   const std::vector<TensorRef>& tensors,
                   bool with_origins = true) {
    const std::map<DataType, int> numbers = {
        {kFloat32, 1}, {kFloat16, 2}, {kInt8, 3}, {kInt32, 7}, {kBFloat16, 27}};
    WireWriter header;
    header.Text(1, "2.0");
    std::string data;
    for (const TensorRef& tensor : tensors) {
      const int shift = &tensor == &tensors.back() ? 1 : 0;
      const Storage storage = tensor.layout.storage();
      WireWriter entry;
      entry.Integer(1, numbers.at(tensor.layout.type()))
          .Integer(2, Format::Parse(storage.format)->entry().number)
          .Child(3, WireWriter().Packed(1, tensor.layout.storage_shape()))
          .Integer(5 + shift, std::ssize(tensor.bytes))
          .Integer(7 + shift, storage.options.groups.value_or(0));
      if (with_origins)
        entry.Child(6 + shift, WireWriter().Packed(1, tensor.layout.shape()));
      header.Child(4 - shift, entry);
      data += AsText(tensor.bytes);
    }
    return folder_.Write(
        name, LittleEndian(header.text().size(), 8) + header.text() + data);
  }

  Tensor Any(DataType type, const Shape& shape, const Storage& storage = {}) {
    return Stored(AnyTensor(random_, type, shape).ref(), storage);
  }

  Folder folder_;
  Random random_{1};
};

TEST_F(DumpTest, AMatMulsTransposesComeFromItsShapesOrAreAskedFor) {
  const Tensor a = Any(kFloat16, {20, 40}, {"NZ"});
  const Tensor b = Any(kFloat16, {30, 40}, {"NZ"});
  const Tensor bias = Any(kFloat32, {30});
  const auto product = [&](const Tensor& right,
                           std::optional<TensorRef> added) {
    return MatMul(a.ref(), right.ref(),
                  {.bias = added,
                   .transpose_b = true,
                   .unit = "h100",
                   .out_storage = {"NZ"}})
        .value();
  };
  const std::string good =
      Dump("MatMulV2.fc.1.2.1700000000000000",
           {a.ref(), b.ref(), bias.ref(), product(b, bias.ref()).ref()});
  const Comparison result = CheckDump(good).value();
  EXPECT_TRUE(result.passed && result.differences > 0);
  EXPECT_EQ(result.op, "MatMulV2: x1 @ x2^T + bias");
  EXPECT_EQ(CheckDump(good, {.unit = "h100"})->differences, 0);
  EXPECT_EQ(CheckDump(Dump("MatMul.fc.1", {a.ref(), b.ref(), bias.ref(),
                                           product(b, {}).ref()}))
                ->cause->name,
            "bias-missing");
  const Tensor square = Any(kFloat16, {40, 40});
  const std::string open =
      Dump("123", {a.ref(), square.ref(), product(square, {}).ref()});
  EXPECT_ERROR(CheckDump(open), "no mapping.csv beside it has a line");
  EXPECT_ERROR(CompareFolders(folder_ / "", folder_ / ""),
               "123: its name is shortened");
  EXPECT_ERROR(CheckDump(open, {.op = "Pool"}), "operator \"Pool\" is not");
  folder_.Write("mapping.csv",
                std::string("\"123\";\"MatMul.x.1.2.1700000000000000\";"));
  EXPECT_ERROR(CheckDump(open), "no mapping.csv beside it has a line");
  folder_.Write("mapping.csv",
                std::string("123,MatMul.long_name.1.2.1700000000000000\r\n"));
  EXPECT_ERROR(CheckDump(open), "the shapes fit both x1 @ x2 and x1 @ x2^T");
  EXPECT_TRUE(CheckDump(open, {.transpose_b = true})->passed);
}

TEST_F(DumpTest, AConvolutionsWindowComesFromItsShapesOrFromTheOptions) {
  const Tensor x = Any(kFloat16, {1, 8, 14, 14}, {"5HD", "NCHW"});
  const Tensor w =
      Any(kFloat16, {12, 2, 3, 3}, {"FRACTAL_Z", "NCHW", {.groups = 4}});
  const auto dump = [&](const Conv2DOptions& options) {
    return Dump("Conv2D.c.1",
                {x.ref(), w.ref(), Conv2D(x.ref(), w.ref(), options)->ref()});
  };
  const Comparison result =
      CheckDump(dump({{2, 1}, {1, 1}, {1, 1, 0, 0}, 4})).value();
  EXPECT_TRUE(result.passed);
  EXPECT_THAT(
      result.op,
      HasSubstr(
          "strides [2, 1], pads [1, 1, 0, 0], dilations [1, 1], groups 4"));
  const std::string dilated = dump({{1, 1}, {2, 2}, {0, 0, 0, 0}, 4});
  EXPECT_ERROR(CheckDump(dilated),
               "no reading of its attributes gives the output's shape");
  EXPECT_TRUE(CheckDump(dilated, {.dilations = Shape{2, 2}})->passed);
}

TEST_F(DumpTest, ACopyNeedsNoLogicalShapes) {
  const Tensor x = Any(kFloat32, {2, 3, 3, 11}, {"NHWC"});
  EXPECT_TRUE(
      CheckDump(Dump("TransData.t.1",
                     {x.ref(), Stored(x.ref(), {"5HD", "NHWC", {8}}).ref()},
                     false))
          ->passed);
  const Tensor blocked = Any(kFloat32, {16, 32}, {"NZ"});
  const Tensor cast =
      Tensor::Copy(blocked.ref(), *Layout::Make(kBFloat16, {16, 32}, {"NZ"}),
                   {Rounding::kTrunc})
          .value();
  EXPECT_EQ(CheckDump(Dump("Cast.c.1", {blocked.ref(), cast.ref()}, false))
                ->cause->explanation,
            "the output was rounded by trunc, not rint");
}

TEST_F(DumpTest, TwoRunsArePairedByOperatorAndOrderedByTime) {
  const Tensor x = Any(kFloat16, {20, 20});
  const Tensor other = Any(kFloat16, {20, 20});
  Dump("good/Zeta.first.1.2.1700000000000001", {x.ref(), x.ref()});
  Dump("good/Relu.second.2.2.1700000000000002", {x.ref(), x.ref()});
  Dump("good/Add.third.3.2.1700000000000003", {x.ref(), x.ref()});
  Dump("bad/Zeta.first.7.9.1800000000000001",
       {x.ref(), Stored(x.ref(), {"NZ"}).ref()});
  Dump("bad/Relu.second.8.9.1800000000000002", {x.ref(), other.ref()});
  EXPECT_ERROR(CompareFolders(folder_ / "good", folder_ / "bad"),
               "it has no Add.third:input.0");
  for (const auto& [side, format] :
       {std::pair("input", ""), std::pair("output", ".NCHW")})
    ASSERT_OK(
        WriteArray(folder_ / absl::StrCat("bad/Add.third.9.9.1800000000000003.",
                                          side, ".0", format, ".npy"),
                   other.ref().stored()));
  const std::vector<Comparison> results =
      CompareFolders(folder_ / "good", folder_ / "bad").value();
  EXPECT_EQ(std::ranges::count(results, true, &Comparison::passed), 3);
  EXPECT_THAT(TextReport(results),
              HasSubstr("The first operator that diverges is Relu.second\n"));
}

TEST_F(DumpTest, PlainFilesGoInTheOrderOfTheirNumbers) {
  for (const char* name :
       {"a/layer10.npy", "a/layer2.npy", "b/layer10.npy", "b/layer2.npy"}) {
    folder_.Write(name, std::string());
    ASSERT_OK(WriteArray(folder_ / name, Any(kFloat32, {5}).ref().stored()));
  }
  EXPECT_THAT(JsonReport(*CompareFolders(folder_ / "a", folder_ / "b")),
              HasSubstr(R"("first_divergence": "layer2")"));
}

}  // namespace
}  // namespace npuref
