// Names, formulas and the rules that fit a format to a tensor.

#include "npuref/layout/format.h"

#include "npuref/layout/conversion.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;

absl::StatusOr<Layout> To(const Conversion& conversion, const Shape& shape,
                          DataType type = kFloat16) {
  const auto layouts = conversion.Resolve(type, shape);
  return layouts.ok() ? absl::StatusOr<Layout>(layouts->dst) : layouts.status();
}

Shape StorageOf(const Conversion& conversion, const Shape& shape,
                DataType type = kFloat16) {
  return To(conversion, shape, type).value().storage_shape();
}

TEST(FormatTest, KnowsAliasesInAnyCase) {
  for (const auto& [alias, name] : {std::pair("nz", "FRACTAL_NZ"),
                                    {"FracZ", "FRACTAL_Z"},
                                    {"5hd", "NC1HWC0"},
                                    {" nchw ", "NCHW"},
                                    {"FORMAT_FRACTAL_Z_3D", "FRACTAL_Z_3D"},
                                    {"c1hwncoc0", "C1HWNCoC0"},
                                    {"29", "FRACTAL_NZ"}}) {
    EXPECT_EQ(Format::Parse(alias)->name(), name);
  }
}

TEST(FormatTest, ReadsAndWritesGraphEnginesPackedIntegers) {
  const Format format = Format::Parse("0x04002004").value();
  EXPECT_EQ(format.name(), "FRACTAL_Z");
  EXPECT_EQ(format.options(), (FormatOptions{.c0 = 8, .groups = 32}));
  EXPECT_EQ(format.Number(), 0x04002004);
  EXPECT_EQ(Format::Parse("FRACTAL_ZN")->Number(), std::nullopt);
  EXPECT_ERROR(Format::Parse("99"), "unknown format number 99");
  EXPECT_ERROR(Format::Parse("-1"), "unknown format number -1");
  EXPECT_ERROR(Format::Parse("541"), "groups 2 does not apply to FRACTAL_NZ");
  EXPECT_ERROR(To({"NCHW", "0x04000003", "", {.c0 = 16}}, {1, 1, 1, 1}),
               "conflicts");
}

TEST(FormatTest, C0FollowsEachSidesType) {
  EXPECT_EQ(StorageOf({"ND", "NZ"}, {17, 65}, kInt4), (Shape{2, 2, 16, 64}));
  EXPECT_EQ(StorageOf({"ND", "NZ", "", {}, kInt8}, {17, 65}, kFloat32),
            (Shape{3, 2, 16, 32}));
  EXPECT_EQ(StorageOf({"FRACTAL_NZ_C0_16", "NZ", "", {.c0 = 8}}, {17, 65}),
            (Shape{9, 2, 16, 8}));
}

TEST(FormatTest, GivesAShortShapeItsMissingAxes) {
  EXPECT_EQ(StorageOf({"NCHW", "NC1HWC0"}, {}), (Shape{1, 1, 1, 1, 16}));
  EXPECT_EQ(StorageOf({"NCHW", "NC1HWC0"}, {20, 3}), (Shape{1, 2, 3, 1, 16}));
  EXPECT_EQ(StorageOf({"NCHW", "NC1HWC0", "", {.reshape_type = "nc"}}, {20, 3}),
            (Shape{20, 1, 1, 1, 16}));
  EXPECT_EQ(StorageOf({"NHWC", "NCHW"}, {2, 3, 4}), (Shape{1, 4, 2, 3}));
  EXPECT_EQ(StorageOf({"NC1HWC0", "NCHW"}, {20, 3}), (Shape{20, 3}));
  EXPECT_EQ(StorageOf({"ND", "NDC1HWC0"}, {20, 2, 3, 4}),
            (Shape{1, 2, 2, 3, 4, 16}));
  EXPECT_EQ(StorageOf({"ND", "FRACTAL_Z"}, {33, 24}), (Shape{3, 2, 16, 16}));
  EXPECT_EQ(StorageOf({"ND", "NHWC"}, {2, 3, 4, 5}), (Shape{2, 3, 4, 5}));
  EXPECT_EQ(StorageOf({"NCHW", "FRACTAL_Z", "", {.groups = 24}}, {24, 1, 3, 3}),
            (Shape{18, 1, 16, 16}));
}

TEST(FormatTest, AUsersOwnFormatNeedsNoRebuild) {
  Random random(1);
  const Tensor x = AnyTensor(random, kFloat32, {20, 35, 3, 2});
  const auto bytes_equal = [&](const Storage& a, const Storage& b) {
    return SameBytes(Stored(x.ref(), a).bytes(), Stored(x.ref(), b).bytes());
  };
  EXPECT_TRUE(bytes_equal({"nChw16c"}, {"NC1HWC0"}));
  EXPECT_TRUE(
      bytes_equal({"n, c/32, h, w, c%32"}, {"NC1HWC0", "", {.c0 = 32}}));
  EXPECT_TRUE(bytes_equal({"..., R/8, C/4, R%8, C%4"},
                          {"FRACTAL_ZZ", "", {.c0 = 4, .h0 = 8}}));
  const Layout weights =
      Layout::Make(kFloat32, {20, 35, 3, 2}, {"OIhw16i16o"}).value();
  EXPECT_EQ(weights.storage_shape(), (Shape{2, 3, 3, 2, 16, 16}));
  EXPECT_EQ(weights.Offset({17, 34, 1, 1}).value(),
            Ravel({1, 2, 1, 1, 2, 1}, weights.storage_shape()));
  const Layout nested =
      Layout::Make(kFloat32, {20, 35, 3, 2}, {"OIhw4i16o4i"}).value();
  EXPECT_EQ(nested.Offset({17, 30, 1, 1}).value(),
            Ravel({1, 1, 1, 1, 3, 1, 2}, nested.storage_shape()));
}

TEST(FormatTest, PlansAnyFormulaAsItsOwnOffsetsSay) {
  Random random(2);
  const char* formulas[] = {"OIhw4i16o4i", "(N H)/5, C/3, W, (N H)%5, C%3",
                            "W, (C/2 N)%7, H, C%2, (C/2 N)/7",
                            "N|3, C%4, H W, C/4, C%4"};
  for (int i = 0; i < 200; ++i) {
    const Shape shape = {random.Between(1, 20), random.Between(1, 20),
                         random.Between(1, 4), random.Between(1, 4)};
    const Tensor plain = AnyTensor(random, kInt16, shape);
    const Tensor stored = Stored(Stored(plain.ref(), {formulas[i % 4]}).ref(),
                                 {formulas[i / 4 % 4]});
    std::vector<int16_t> want(ElementCount(stored.layout().storage_shape()));
    const std::vector<int16_t> values = ValuesOf<int16_t>(plain.bytes());
    for (int64_t index = 0; index < std::ssize(values); ++index)
      want[stored.layout().Offset(Unravel(index, shape)).value()] =
          values[index];
    ASSERT_TRUE(SameBytes(stored.bytes(), BytesOf(want)))
        << formulas[i % 4] << " to " << stored.layout().ToString();
  }
}

TEST(FormatTest, NamesTheFaultInAFormula) {
  const auto make = [](const std::string& format) {
    return Layout::Make(kInt8, {2, 40, 3, 3}, {format});
  };
  EXPECT_ERROR(make("N, C/16, H, W"), "no place for C = 40");
  EXPECT_ERROR(make("N, C/16, H, W, C%8"), "no place for C = 40");
  EXPECT_ERROR(make("N, C, H"), "no place for W = 3");
  EXPECT_ERROR(make("N, C/0, H, W"), "a size from 1 to 2^24 at \"0, H, W\"");
  EXPECT_ERROR(make("N, (C H, W"), "a closing bracket");
  EXPECT_ERROR(make("N, C, H, W,"), "an axis letter at the end");
  EXPECT_ERROR(make("N, C, H, X"), "axis X is not one of NCDHW");
  EXPECT_ERROR(make("N, C/E, H, W"), "a number, C0 or H0");
  EXPECT_ERROR(make(std::string(100000, '(')), "nested");
  EXPECT_ERROR(make("N, C%16777216, H%16777216, W%16777216"), "2^48");
  for (const char* part : {"%2", "/16777216/16777216"}) {
    EXPECT_ERROR(make(std::string("N, C, H, W, (CCCCCCCCCCCCC)") + part),
                 "a term would exceed the limit of 2^48");
  }
  EXPECT_ERROR(make("nChw16x"), "unknown format");
}

TEST(FormatTest, RefusesWhatMeansNothing) {
  EXPECT_ERROR(To({"NCHW", "NC1HWC0"}, {1, -1, 4, 4}),
               "axis 1 of shape [1, -1, 4, 4] is negative");
  EXPECT_ERROR(To({"ND", "NZ"}, {1L << 32, 1L << 32}), "too large");
  EXPECT_ERROR(To({"ND", "NZ"}, {0, 1L << 40, 1L << 40}), "too large");
  EXPECT_ERROR(To({"ND", "NZ"}, Shape(15, 1)), "more than 16 axes");
  EXPECT_ERROR(To({"NCHW", "NC1HWC0"}, {1, 2, 2, 2, 2}), "only 4 axes");
  EXPECT_ERROR(To({"NCHW", "NDC1HWC0"}, {1, 2, 2, 2}), "5-D");
  EXPECT_ERROR(To({"NCDHW", "NHWC"}, {1, 2, 2, 2, 2}), "4-D");
  EXPECT_ERROR(To({"NCHW", "FRACTAL_Z", "", {.groups = 4}}, {10, 2, 1, 1}),
               "groups 4 does not divide N = 10");
  EXPECT_ERROR(To({"ND", "NZ", "", {.groups = 2}}, {4, 4}),
               "groups 2 does not apply to ND or FRACTAL_NZ");
  EXPECT_ERROR(To({"ND", "NZ", "", {.c0 = 12}}, {4, 4}), "power of two");
  EXPECT_ERROR(To({"ND", "NZ", "", {.h0 = 16}}, {4, 4}),
               "h0 16 does not apply");
  EXPECT_ERROR(To({"ND", "FRACTAL_NZ_C0_8", "", {.c0 = 16}}, {4, 4}),
               "c0 16 does not apply");
  EXPECT_ERROR(To({"NCHW", "FRACTAL_Z_C04"}, {2, 5, 1, 1}),
               "no place for C = 5 (it holds at most 4)");
  EXPECT_ERROR(To({"NCHW", "NC1HWC0", "", {.reshape_type = "CN"}}, {2, 3}),
               "in that order");
  EXPECT_ERROR(To({"NCHW", "NC1HWC0", "", {.reshape_type = "C"}}, {2, 3}),
               "must name 2 axes");
  EXPECT_ERROR(To({"DHWNC", "FRACTAL_Z_3D"}, {2, 3}), "needs a reshape_type");
  EXPECT_ERROR(To({"NC1HWC0", "FRACTAL_Z"}, {1, 1, 1, 1}),
               "an origin format must");
  EXPECT_ERROR(To({"NC1HWC0", "FRACTAL_Z", "NZ"}, {1, 1, 1, 1}),
               "must be plain");
  EXPECT_ERROR(To({"NCHW", "FRACTAL_Z", "NHWC"}, {1, 1, 1, 1}), "conflicts");
  EXPECT_ERROR(To({"ND", "ND_RNN_BIAS", "", {.hidden_size = 4}}, {10}),
               "does not divide");
  EXPECT_ERROR(
      To({"ND", "FRACTAL_ZN_RNN", "", {.input_size = 3, .hidden_size = 4}},
         {5, 8}),
      "5 rows");
  EXPECT_ERROR(To({"NCHW", "FRACTAL_ZN_LSTM"}, {8, 5, 2, 1}),
               "no place for H = 2");
}

}  // namespace
}  // namespace npuref
