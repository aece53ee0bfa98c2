// The sums and bounds behind rule "residual", against plain loops.

#include "npuref/verdict/residual/true_sums.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "npuref/base/float_mode.h"
#include "npuref/ops/matmul_problem.h"
#include "npuref/tests/support/support.h"
#include "npuref/tests/support/tensors.h"
#include "npuref/verdict/residual/lines.h"

namespace npuref {
namespace {

using enum DataType;
using oracle::Real;

NPUREF_SUITE_ON_EVERY_TARGET(TrueSumsTest);

struct PlainFacts {
  Real sum = 0;
  Real weight = 0;
  Real squares = 0;
  Real rank_mass = 0;
  Real peak = 0;
  int64_t nonzeros = 0;
};

PlainFacts PlainFactsOf(const Real* row, const Real* column, int64_t depth,
                        int64_t ranks) {
  PlainFacts facts;
  Real partial = 0;
  for (int64_t k = 0; k < depth; ++k) {
    const Real product = row[k] * column[k];
    facts.sum += product;
    facts.weight += std::fabs(product);
    facts.squares += product * product;
    facts.peak = std::max(facts.peak, std::fabs(facts.sum));
    facts.nonzeros += product != 0 ? 1 : 0;
    partial += product;
    if ((k + 1) % (depth / ranks) != 0) continue;
    facts.rank_mass += std::fabs(partial);
    partial = 0;
  }
  return facts;
}

TEST_P(TrueSumsTest, AgreeWithPlainLoopsAndBoundTheWeights) {
  const DefaultFloatMode float_mode;
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    const DataType type = random.Pick({kFloat16, kBFloat16, kFloat32, kInt8});
    const int64_t ranks = random.Pick({1, 1, 3});
    const int64_t m = random.Pick({1, 7, 70});
    const int64_t n = random.Pick({1, 20, 300});
    const int64_t depth = ranks * random.Pick({1, 5, 100, 600});
    const int reach = type == kBFloat16 ? 12 : 3;
    const Tensor a = AnyTensor(random, type, {m, depth}, reach);
    const Tensor b = AnyTensor(random, type, {n, depth}, reach);
    const Distribution cut = {.strategy = {{1, ranks}, {1, ranks}}};
    const Contraction contraction =
        MatMulProblem::Make(a.ref(), b.ref(),
                            {.transpose_b = true, .distribution = cut})
            ->contraction;
    TrueSums sums(contraction, m, n);
    ASSERT_OK(sums.Allocate());
    ASSERT_OK(sums.Sum({}, {0, 0, m, n}));
    SumFactLists lists;
    sums.Read({0, 0, m, n}, lists);

    const Reals rows = RealsOf(a.ref());
    const Reals columns = RealsOf(b.ref());
    for (int64_t i = 0; i < m * n; i += 1 + m * n / 200) {
      const PlainFacts plain = PlainFactsOf(
          &rows[i / n * depth], &columns[i % n * depth], depth, ranks);
      const SumFacts facts = lists[i];
      const double noise = 0x1p-19 * plain.weight;
      if (type == kInt8) ASSERT_EQ(facts.sum, static_cast<float>(plain.sum));
      ASSERT_NEAR(facts.sum, plain.sum, noise) << round;
      ASSERT_NEAR(facts.rank_mass, plain.rank_mass, noise) << round;
      ASSERT_LE(facts.peak, plain.peak + noise);
      ASSERT_GE(facts.peak, std::fabs(facts.sum));
      ASSERT_GE(facts.weight, plain.weight * 0.9999);
      ASSERT_GE(facts.spread, std::sqrt(plain.squares) * 0.9999);
      ASSERT_GT(facts.count, plain.nonzeros);
      if (reach > 3) continue;
      ASSERT_LE(facts.weight, 4 * plain.weight);
      ASSERT_LE(facts.spread, 4 * std::sqrt(plain.squares));
    }
  }
}

TEST_P(TrueSumsTest, CopiesOfALineCountAsOne) {
  Random random(2);
  const auto share = [&](int64_t distinct) {
    FloatMatrix lines = FloatMatrix::Allocate(32, 2000).value();
    for (int64_t i = 0; i < 32; ++i) {
      for (int64_t k = 0; k < 2000; ++k) {
        lines.Row(i)[k] = i < distinct ? random.Between(0, 99)
                                       : -2 * lines.Row(i % distinct)[k];
      }
    }
    const FloatMatrix* matrix = &lines;
    return IndependentShare({&matrix, 1}).value();
  };
  EXPECT_NEAR(share(32), 1, 0.1);
  EXPECT_NEAR(share(4), 4.0 / 32, 0.01);
  EXPECT_NEAR(share(1), 1.0 / 32, 1e-4);
}

}  // namespace
}  // namespace npuref
