// Each kind of fault, over random shapes, types and formats.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/data_type.h"
#include "npuref/base/shape.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/manifest.h"
#include "npuref/layout/binding.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/sharding.h"
#include "npuref/layout/storage.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/stored_tensor.h"
#include "npuref/tests/support/support.h"
#include "npuref/verdict/comparison.h"
#include "tests/diagnosis/trial.h"

namespace npuref {
namespace {

using enum DataType;

struct Fault {
  const char* cause;
  // What the trial's input type must be among, and its output's format if any.
  std::vector<DataType> types;
  std::string format;
  // May change the trial first. Returns the device's bytes.
  std::function<ByteVector(Trial&, Random&)> inject;
};

const std::vector<DataType> kAny = {kFloat16, kBFloat16, kFloat32, kInt8};
const std::vector<DataType> kFloats = {kFloat16, kBFloat16, kFloat32};

// The same bytes as another type or shape, cut or filled up to its size.
Tensor Reread(const ByteVector& bytes, DataType type, const Shape& shape) {
  Tensor tensor = Tensor::Allocate(*Layout::Make(type, shape)).value();
  std::ranges::fill(tensor.bytes(), std::byte{0});
  std::copy_n(bytes.begin(), std::min(bytes.size(), tensor.bytes().size()),
              tensor.bytes().begin());
  return tensor;
}

// A with only the columns from `begin` to `end`.
Tensor PartOfA(const Trial& t, int64_t begin, int64_t end) {
  return Trial::Changed(t.a, [&](int64_t, int64_t k, double v) {
    return k >= begin && k < end ? v : 0;
  });
}

std::vector<Fault> LayoutFaults() {
  return {
      {"format", kAny, "NZ",
       [](Trial& t, Random& r) {
         return Trial::BytesIn(t.Device(), {r.Pick({"ND", "ZZ"})});
       }},
      {"format", kAny, "ND",
       [](Trial& t, Random& r) {
         return Trial::BytesIn(t.Device(), {r.Pick({"NZ", "ZZ", "ZN"})});
       }},
      {"c0", kAny, "NZ",
       [](Trial& t, Random& r) {
         return Trial::BytesIn(t.Device(), {"NZ", "", {r.Pick({4, 8, 32})}});
       }},
      {"transpose", kAny, "",
       [](Trial& t, Random&) {
         const Tensor y = t.Device();
         return t.Held(*ToPlain({y.layout().Transposed(), y.bytes()}, t.out));
       }},
      {"converted-twice", kAny, "NZ",
       [](Trial& t, Random&) {
         return t.Held(Reread(t.Held(t.Device()), t.out, {t.m, t.n}));
       }},
      {"row-pitch", kAny, "ND",
       [](Trial& t, Random& r) {
         const int64_t pitch = RoundUp(t.n + 1, r.Pick({8, 16, 32, 64}));
         ByteVector bytes =
             Trial::BytesIn(t.Device(), {absl::StrCat("R, C%", pitch)});
         if (r.OneIn(2)) bytes.resize(ByteSize(t.out, t.m * t.n));
         return bytes;
       }},
      {"shifted", kAny, "",
       [](Trial& t, Random& r) {
         ByteVector bytes = t.Held(t.Device());
         const int64_t shift = ByteSize(t.out, r.Between(1, 64));
         std::rotate(bytes.begin(),
                     r.OneIn(2) ? bytes.begin() + shift : bytes.end() - shift,
                     bytes.end());
         return bytes;
       }},
      {"misplaced", kAny, "", [](Trial& t, Random& r) {
         const Tensor y = t.Device();
         const int64_t first = r.Between(0, t.m - 17);
         const int64_t second = r.Between(first + 8, t.m - 8);
         return t.Held(Trial::Changed(y, [&](int64_t i, int64_t j, double v) {
           if (i >= first && i < first + 8)
             return Trial::At(y, i - first + second, j);
           return i >= second && i < second + 8
                      ? Trial::At(y, i - second + first, j)
                      : v;
         }));
       }}};
}

std::vector<Fault> SumFaults() {
  return {
      {"k-tail", kAny, "",
       [](Trial& t, Random& r) {
         const int64_t tile = r.Pick({16, 32});
         return t.Held(
             t.Device(PartOfA(t, 0, (t.k - 1) / tile * tile), t.b, t.options));
       }},
      {"k-tail", kAny, "",
       [](Trial& t, Random& r) {
         const Tensor garbage =
             Trial::Values(t.b.layout().type(), {t.k, t.n}, r.Word());
         const int64_t from = r.Between(0, t.n - 4);
         const Tensor spoilt =
             Trial::Changed(t.b, [&](int64_t k, int64_t j, double v) {
               return k >= (t.k - 1) / 16 * 16 && j >= from
                          ? Trial::At(garbage, k, j)
                          : v;
             });
         return t.Held(t.Device(t.a, spoilt, t.options));
       }},
      {"padding-read", kAny, "",
       [](Trial& t, Random& r) {
         const DataType type = t.a.layout().type();
         const int64_t tile = DefaultC0(type);
         if (t.k % tile == 0) t = Trial(type, t.m, t.k + 3, t.n);
         t.PoisonInputs({"NZ"}, {"ZN"}, r.Pick({"nan", "0x41"}));
         const auto padded = [&](const Tensor& x, const Shape& shape) {
           return *ToPlain(
               {*Layout::Make(type, shape, x.layout().storage()), x.bytes()},
               type);
         };
         return t.Held(t.Device(padded(t.a, {t.m, RoundUp(t.k, tile)}),
                                padded(t.b, {RoundUp(t.k, tile), t.n}),
                                t.options));
       }},
      {"bias-missing", kAny, "",
       [](Trial& t, Random&) {
         t.options.bias = t.bias.ref();
         return t.Held(t.Device(t.a, t.b, {}));
       }},
      {"bias-doubled", kAny, "", [](Trial& t, Random&) {
         t.options.bias = t.bias.ref();
         const Tensor twice = Trial::Changed(
             t.bias, [](int64_t, int64_t, double v) { return 2 * v; });
         return t.Held(t.Device(t.a, t.b, {twice.ref()}));
       }}};
}

std::vector<Fault> NumberFaults() {
  return {
      {"factor", kAny, "",
       [](Trial& t, Random& r) {
         const double factor = r.Pick({2.0, 0.5, -1.0, 1.25, 0.088});
         return t.Held(Trial::Changed(
             t.Device(),
             [&](int64_t, int64_t, double v) { return v * factor; }));
       }},
      {"inputs-narrowed",
       {kFloat32, kFloat16},
       "",
       [](Trial& t, Random& r) {
         t.out = kFloat32;
         const DataType narrow = t.a.layout().type() == kFloat32
                                     ? r.Pick({kFloat16, kBFloat16})
                                     : kBFloat16;
         const CastOptions cast = {r.Pick({Rounding::kRint, Rounding::kTrunc})};
         return t.Held(t.Device(Trial::Cast(t.a, narrow, cast),
                                Trial::Cast(t.b, narrow, cast), t.options));
       }},
      {"rounding", kFloats, "",
       [](Trial& t, Random& r) {
         t.out = r.Pick({kFloat16, kBFloat16});
         return t.Held(t.Device(
             t.a, t.b,
             {.bias = t.options.bias,
              .out_cast = {r.Pick({Rounding::kTrunc, Rounding::kFloor,
                                   Rounding::kCeil, Rounding::kOdd})}}));
       }},
      {"saturation", kAny, "",
       [](Trial& t, Random& r) {
         t = Trial(t.a.layout().type(), t.m, t.k, t.n, r.Word(), 150);
         const DataType narrow = IsFloat(t.out) ? kFloat16 : kInt16;
         const double most = narrow == kFloat16 ? 65504 : 32767;
         if (narrow == kFloat16 && r.OneIn(2)) t.out = narrow;
         return t.Held(
             Trial::Changed(t.Device(), [&](int64_t, int64_t, double v) {
               return std::clamp(v, narrow == kInt16 ? -most - 1 : -most, most);
             }));
       }},
      {"overflow", kAny, "",
       [](Trial& t, Random& r) {
         t = Trial(t.a.layout().type(), t.m, t.k, t.n, r.Word(), 150);
         if (!IsFloat(t.out))
           return t.Held(
               Trial::Changed(t.Device(), [](int64_t, int64_t, double v) {
                 return static_cast<int16_t>(static_cast<int64_t>(v));
               }));
         t.out = kFloat16;
         t.options.out_cast.saturate = true;
         return t.Held(t.Device(t.a, t.b, {}));
       }},
      {"dtype",
       {kFloat16, kBFloat16},
       "",
       [](Trial& t, Random&) {
         t.out = kFloat32;
         const DataType other =
             t.a.layout().type() == kFloat16 ? kBFloat16 : kFloat16;
         return t.Held(t.Device(
             Reread(Trial::BytesIn(t.a, {}), other, {t.m, t.k}),
             Reread(Trial::BytesIn(t.b, {}), other, {t.k, t.n}), t.options));
       }},
      {"dtype", kFloats, "", [](Trial& t, Random&) {
         t.out = kFloat16;
         return t.Held(t.Device(
             t.a, t.b, {.bias = t.options.bias, .out_type = kBFloat16}));
       }}};
}

std::vector<Fault> RankFaults() {
  const auto cut_k = [](Trial& t, Random& r) {
    const int64_t parts = r.Pick({2, 4});
    const Trial old = std::exchange(
        t, Trial(t.a.layout().type(), t.m, RoundUp(t.k, 4), t.n, r.Word()));
    t.storage = old.storage;
    t.out = old.out;
    t.options.distribution = {{{1, parts}, {parts, 1}}};
    return parts;
  };
  return {{"unwritten", kAny, "",
           [](Trial& t, Random& r) {
             const double filling = r.Pick({0, 0, -1});
             const int64_t row = r.Between(0, t.m / 16 - 1);
             const int64_t column = r.Between(0, (t.n - 1) / 16);
             return t.Held(Trial::Changed(
                 t.Device(), [&](int64_t i, int64_t j, double v) {
                   return i / 16 == row && j / 16 == column ? filling : v;
                 }));
           }},
          {"reduce-missing", kAny, "",
           [=](Trial& t, Random& r) {
             const int64_t parts = cut_k(t, r);
             const int64_t part = r.Between(0, parts - 1);
             return t.Held(t.Device(
                 PartOfA(t, part * t.k / parts, (part + 1) * t.k / parts), t.b,
                 {}));
           }},
          {"reduce-doubled", kAny, "", [=](Trial& t, Random& r) {
             const auto parts = static_cast<double>(cut_k(t, r));
             return t.Held(Trial::Changed(
                 t.Device(),
                 [&](int64_t, int64_t, double v) { return v * parts; }));
           }}};
}

// How often each answer came.
std::map<std::string, int> Inject(const Fault& fault, Random& random,
                                  int rounds) {
  std::map<std::string, int> answers;
  for (int round = 0; round < rounds; ++round) {
    const DataType type = fault.types[random.Word() % fault.types.size()];
    const Shape sizes = {random.Between(24, 80), random.Between(40, 200),
                         random.Between(33, 80)};
    Trial trial(type, sizes[0], sizes[1], sizes[2], random.Word());
    trial.storage.format =
        fault.format.empty() ? random.Pick({"ND", "NZ", "ZZ"}) : fault.format;
    if (IsFloat(type))
      trial.out = random.Pick({kFloat32, kFloat32, kFloat16, kBFloat16});
    if (random.OneIn(2)) trial.options.bias = trial.bias.ref();
    const ByteVector actual = fault.inject(trial, random);
    ++answers[CauseOf(trial.Judge(actual))];
  }
  return answers;
}

TEST(InjectionTest, NamesEachKindOfFaultInAtLeast95Percent) {
  constexpr int kRounds = 100;
  Random random(1);
  for (const auto& faults :
       {LayoutFaults(), SumFaults(), NumberFaults(), RankFaults()}) {
    for (const Fault& fault : faults) {
      std::map<std::string, int> answers = Inject(fault, random, kRounds);
      std::cout << fault.cause << ": " << ::testing::PrintToString(answers)
                << "\n";
      EXPECT_GE(answers[fault.cause], 95 * kRounds / 100) << fault.cause;
    }
  }
}

TEST(InjectionTest, NamesNoCauseForPlainNoise) {
  const Fault noise = {
      "", kAny, "", [](Trial& t, Random& r) {
        const double size = r.Pick({0.02, 0.3, 3.0}) *
                            (IsFloat(t.out) ? 1 : r.Pick({100, 100'000}));
        const int sparse = r.Pick({1, 1, 10, 200});
        const int kind = r.Pick({0, 0, 1, 2});
        return t.Held(Trial::Changed(t.Device(), [&](int64_t i, int64_t j,
                                                     double v) {
          const double u = static_cast<double>(r.Between(-1000, 1000)) / 1000;
          if (i + j == 0) return 2 * v + size + 1;
          return !r.OneIn(sparse) ? v
                 : kind == 0      ? v + size * u
                 : kind == 1      ? v * (1 + u / 8)
                                  : size * u;
        }));
      }};
  Random random(2);
  std::map<std::string, int> answers = Inject(noise, random, 500);
  EXPECT_GE(answers["unknown"], 495);
  EXPECT_EQ(answers["unknown"] + answers["passed"], 500)
      << ::testing::PrintToString(answers);
}

TEST(InjectionTest, NamesSwappedRanksInTheirFoldersAndInTheWhole) {
  Random random(3);
  for (int round = 0; round < 40; ++round) {
    const Folder folder;
    const std::string type =
        random.Pick({"float16", "bfloat16", "float32", "int8"});
    const Shape half = {random.Between(4, 40), random.Between(4, 40)};
    const Storage storage = {random.Pick({"ND", "NZ"})};
    ASSERT_OK(WriteGolden(
        folder.Write(
            "case.json",
            absl::StrCat(
                R"({"op": "MatMul", "strategy": [[2, 1], [1, 2]], "inputs": [{"name": "a", "dtype": ")",
                type, R"(", "shape": [)", 2 * half[0],
                R"(, 50]}, {"name": "b", "dtype": ")", type,
                R"(", "shape": [50, )", 2 * half[1],
                R"(]}], "outputs": [{"name": "y", "format": ")", storage.format,
                "\"}]}")),
        folder / "g"));
    const int64_t other = random.Between(1, 3);
    const Comparison of_rank =
        CompareOutput(folder / "g", "rank_0/y",
                      AsBytes(folder.Read(
                          absl::StrCat("g/rank_", other, "/output/y.bin"))))
            .value();
    EXPECT_EQ(of_rank.cause.value().explanation,
              absl::StrCat("rank 0 has the result of rank ", other));
    const Manifest manifest = Manifest::Read(folder / "g").value();
    const SharedTensor golden =
        manifest.Load(**manifest.Named("y", Role::kOutput)).value();
    Tensor whole = Tensor::Copy(golden.ref, golden.ref.layout).value();
    const Shape offset = {other / 2 * half[0], other % 2 * half[1]};
    ASSERT_OK(whole.Paste(*Window(golden.ref, {offset, half}), {0, 0}));
    ASSERT_OK(whole.Paste(*Window(golden.ref, {{0, 0}, half}), offset));
    EXPECT_EQ(CauseOf(CompareOutput(folder / "g", "", whole.bytes())),
              "ranks-swapped");
  }
}

}  // namespace
}  // namespace npuref
