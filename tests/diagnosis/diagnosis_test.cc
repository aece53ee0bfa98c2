#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/diagnosis/markup.h"
#include "npuref/diagnosis/pattern.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/compare.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/ops/conv2d.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/comparison.h"
#include "npuref/verdict/computation.h"
#include "npuref/verdict/element.h"
#include "tests/diagnosis/trial.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::HasSubstr;
using ::testing::Not;

std::string Why(const absl::StatusOr<Comparison>& result) {
  return result.ok() ? CauseText(*result) : CauseOf(result);
}

// The next six are modelled on public reports.

TEST(DiagnosisTest, GarbageInTheLastKOfSomeColumnsIsAKTail) {
  Trial t(kFloat16, 48, 168, 96);
  t.storage = {"NZ"};
  const Tensor garbage = Trial::Values(kFloat16, {168, 96}, 9, 5);
  const Tensor b = Trial::Changed(t.b, [&](int64_t k, int64_t j, double v) {
    return k >= 160 && j >= 80 ? Trial::At(garbage, k, j) : v;
  });
  const Comparison result = t.Judge(t.Held(t.Device(t.a, b, {}))).value();
  EXPECT_EQ(CauseText(result),
            "k-tail: the last 8 of 168 k are spoilt: B had other values there "
            "(explains 100%)");
  EXPECT_THAT(result.pattern, HasSubstr("all of the last tile column"));
}

TEST(DiagnosisTest, SummingKToTheNext32IsAPaddingRead) {
  Trial t(kInt8, 20, 80, 48);
  t.PoisonInputs({"NZ"}, {"ZN"}, "nan");
  EXPECT_THAT(
      Why(t.Judge(t.Held(Trial::Changed(
          t.Device(),
          [](int64_t, int64_t, double v) { return v + 16 * 0x5B * 0x5B; })))),
      HasSubstr(
          "padding-read: the inputs' padding was read: 16 of its products"));
  // In FRACTAL_NZ, B has no rows past 80, and the next block's first ones
  // follow.
  t.PoisonInputs({"NZ"}, {"NZ"}, "nan");
  const Tensor y =
      Trial::Changed(t.Device(), [&](int64_t, int64_t j, double v) {
        for (int64_t k = 80; k < 96 && j < 32; ++k)
          v += 0x5B * ElementNumber(kInt8, t.b.bytes(), k * 32 + j);
        return v;
      });
  EXPECT_EQ(CauseOf(t.Judge(t.Held(y))), "padding-read");
}

TEST(DiagnosisTest, ExchangedColumnBlocksAreRightValuesInWrongPlaces) {
  const Trial t(kInt8, 96, 64, 64);
  const Tensor y = t.Device();
  EXPECT_THAT(Why(t.Judge(t.Held(Trial::Changed(
                  y, [&](int64_t i, int64_t j,
                         double) { return Trial::At(y, i, j ^ 16); })))),
              HasSubstr("misplaced: the right values are in the wrong places: "
                        "[0, 0] holds the value of [0, 16]"));
}

TEST(DiagnosisTest, RowsOf100AtAPitchOf112AreARowPitch) {
  const Tensor x1 = Trial::Values(kInt16, {256, 100}, 1);
  const Tensor x2 = Trial::Values(kInt16, {256, 100}, 2);
  const Computation add = {Computation::kAdd, {x1.ref(), x2.ref()}};
  const Tensor y = add.Run(kInt16).value();
  ByteVector bytes = Trial::BytesIn(y, {"R, C%112"});
  for (const size_t size : {bytes.size(), y.bytes().size()}) {
    bytes.resize(size);
    EXPECT_THAT(
        Why(Compare(y.ref(), bytes, {.computation = add})),
        HasSubstr(
            "row-pitch: its rows lie at a pitch of 112 elements, not 100"));
  }
}

TEST(DiagnosisTest, ATransDataWithC0Of8IsAC0) {
  const Tensor x = Trial::Values(kFloat32, {20, 24}, 1);
  const Tensor golden = Stored(x.ref(), {"NZ"});
  ByteVector bytes = Trial::BytesIn(x, {"NZ", "", {8}});
  for (const size_t size : {bytes.size(), golden.bytes().size()}) {
    bytes.resize(size);
    EXPECT_THAT(Why(Compare(golden.ref(), bytes)),
                HasSubstr("c0: C0 is 8, not 16"));
  }
}

TEST(DiagnosisTest, Float32InputsRoundedToFloat16AreNarrowed) {
  const Trial t(kFloat32, 8, 4, 4);
  EXPECT_THAT(
      Why(t.Judge(t.Held(t.Device(Trial::Cast(t.a, kFloat16),
                                  Trial::Cast(t.b, kFloat16), {})))),
      HasSubstr("inputs-narrowed: the inputs were rounded to float16 first"));
}

TEST(DiagnosisTest, KnowsTheCausesOfConvolutionsToo) {
  const Tensor x =
      Stored(Trial::Values(kFloat16, {1, 9, 9, 24}, 1).ref(), {"5HD", "NHWC"});
  const Tensor w = Trial::Values(kFloat16, {20, 12, 3, 3}, 2);
  const Tensor bias = Trial::Values(kFloat32, {20}, 3);
  Conv2DOptions options = {{2, 1}, {1, 2}, {1, 0, 2, 2}, 2, bias.ref()};
  const Tensor golden = Conv2D(x.ref(), w.ref(), options).value();
  const CompareOptions known = {
      .computation = Computation::OfConv2D(x.ref(), w.ref(), options)};
  EXPECT_EQ(CauseOf(Compare(golden.ref(),
                            Trial::BytesIn(golden, {"NCHW", "NHWC"}), known)),
            "format");
  options.bias.reset();
  EXPECT_EQ(CauseOf(Compare(golden.ref(),
                            Conv2D(x.ref(), w.ref(), options)->bytes(), known)),
            "bias-missing");
}

TEST(DiagnosisTest, AConvolutionsKTailFollowsItsOwnC0) {
  const Tensor x = Trial::Values(kFloat16, {1, 16, 9, 9}, 1);
  const Tensor plain = Trial::Values(kFloat16, {20, 16, 3, 3}, 2);
  const Tensor w =
      Stored(plain.ref(),
             {.format = "FRACTAL_Z", .origin = "NCHW", .options = {.c0 = 8}});
  // With C0 = 8, the last 16 k are the last two taps of the channels from 8 on.
  int64_t index = 0;
  const Tensor lacking =
      Trial::Changed(plain, [&](int64_t, int64_t, double value) {
        const Shape at = Unravel(index++, plain.layout().shape());
        return at[1] >= 8 && at[2] == 2 && at[3] >= 1 ? 0 : value;
      });
  EXPECT_THAT(Why(Compare(Conv2D(x.ref(), w.ref(), {})->ref(),
                          Conv2D(x.ref(), lacking.ref(), {})->bytes(),
                          {.computation =
                               Computation::OfConv2D(x.ref(), w.ref(), {})})),
              HasSubstr("k-tail: the last 16 of 144 k were dropped"));
}

TEST(DiagnosisTest, AnUnexplainedSizeIsAnErrorThatSaysWhatWouldHaveIt) {
  const Tensor golden = Trial::Values(kFloat16, {6, 10}, 1);
  ByteVector bytes = Trial::BytesIn(golden, {});
  bytes.resize(100);
  EXPECT_ERROR(Compare(golden.ref(), bytes),
               "size is 100 bytes, but float16 [6, 10] takes 120; that is the "
               "size of float16 [5, 10]");
  EXPECT_ERROR(Compare(golden.ref(), ByteVector(240)),
               "that is the size of float32 [6, 10]");
  EXPECT_THAT(Why(Compare(golden.ref(), Trial::Cast(golden, kFloat32).bytes())),
              HasSubstr("it is float32, not float16"));
}

TEST(DiagnosisTest, SaysWhereTheMismatchesLie) {
  const auto pattern = [](const Shape& shape, const Storage& storage,
                          const std::function<bool(const Shape&)>& wrong,
                          const std::string& rank = "") {
    std::vector<uint8_t> failed(ElementCount(shape));
    for (int64_t i = 0; i < std::ssize(failed); ++i)
      failed[i] = wrong(Unravel(i, shape)) ? 1 : 0;
    return DescribePattern(*Layout::Make(kInt8, shape, storage), failed,
                           {rank});
  };
  EXPECT_EQ(pattern(
                {40, 70}, {"NZ"}, [](const Shape& at) { return at[1] >= 64; },
                "rank 3"),
            "all of the last tile column of rank 3");
  EXPECT_EQ(pattern({3, 64, 20}, {},
                    [](const Shape& at) {
                      return at[0] == 1 && at[1] < 32 && at[2] % 17 == 2;
                    }),
            "all of batch 1, tile rows 0 to 1, columns 2 and 19");
  EXPECT_EQ(pattern({1, 40, 3, 3}, {"5HD", "NCHW"},
                    [](const Shape& at) { return at[1] >= 32; }),
            "all of the last channel block");
  EXPECT_EQ(pattern({8, 8}, {}, [](const Shape& at) { return at[0] == at[1]; }),
            "12% of the tensor");
}

TEST(ReportTest, StaysSmallAndKeepsNamesAsText) {
  const Tensor golden = Trial::Values(kFloat16, {4096, 4096}, 1);
  Comparison result =
      Compare(golden.ref(), Trial::Values(kFloat16, {4096, 4096}, 2).bytes(),
              {.error_map = true})
          .value();
  result.file = "<script>\"&\x01\xFF";
  EXPECT_EQ(CauseText(result), "no known cause");
  const std::vector<Comparison> results(10, result);
  for (const std::string& markup :
       {HtmlReport(results), JUnitReport(results)}) {
    EXPECT_LT(markup.size(), 2'000'000);
    EXPECT_THAT(markup,
                HasSubstr("&#60;script&#62;&#34;&#38;&#65533;&#65533;"));
    EXPECT_THAT(markup, Not(HasSubstr("<script")));
  }
}

}  // namespace
}  // namespace npuref
