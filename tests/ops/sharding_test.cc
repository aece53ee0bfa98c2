// Strategies, gradients, collectives and redistribution, as properties.

#include "npuref/layout/redistribution.h"
#include "npuref/ops/collectives.h"
#include "npuref/ops/matmul.h"
#include "npuref/ops/strategy_search.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {
namespace {

using enum DataType;
using ::testing::ElementsAre;

MatMulShapes AnyShapes(Random& random) {
  const auto extent = [&] { return random.Pick<int64_t>({1, 2, 4, 6, 12}); };
  const int64_t batch = extent();
  const int64_t k = extent();
  MatMulShapes shapes = {{}, {}, random.OneIn(2), random.OneIn(2)};
  for (Shape* shape : {&shapes.a, &shapes.b}) {
    if (random.OneIn(2)) shape->push_back(random.OneIn(3) ? 1 : batch);
    const bool k_first =
        shape == &shapes.a ? shapes.transpose_a : !shapes.transpose_b;
    shape->push_back(k_first ? k : extent());
    shape->push_back(k_first ? extent() : k);
  }
  return shapes;
}

// Every element is held by the same number of ranks.
void ExpectTiling(const Sharding& sharding, const Shape& shape) {
  ASSERT_OK(sharding.Check(shape));
  std::vector<int> holders(ElementCount(shape));
  for (int64_t rank = 0; rank < sharding.devices(); ++rank) {
    const Slice slice = sharding.SliceOf(shape, rank);
    for (int64_t i = 0; i < ElementCount(slice.shape); ++i)
      ++holders[Ravel(Unravel(i, slice.shape), shape) +
                Ravel(slice.offset, shape)];
  }
  const RankGroups mirrors = sharding.MirrorGroups();
  EXPECT_THAT(holders,
              ::testing::Each(mirrors.empty() ? 1 : mirrors[0].size()));
}

TEST(StrategyTest, EveryStrategyTilesItsTensorsAndKeepsTheResult) {
  Random random(1);
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    const MatMulShapes shapes = AnyShapes(random);
    const int64_t devices = random.Pick({1, 4, 6, 8, 12});
    const DataType type = random.Pick({kFloat16, kInt8});
    const Tensor a = AnyTensor(random, type, shapes.a);
    const Tensor b = AnyTensor(random, type, shapes.b);
    MatMulOptions options = {.transpose_a = shapes.transpose_a,
                             .transpose_b = shapes.transpose_b};
    const Tensor whole = MatMul(a.ref(), b.ref(), options).value();
    const std::vector<RankedStrategy> all =
        SearchStrategies(shapes, devices, type, {}).value();
    for (const RankedStrategy& ranked : all) {
      SCOPED_TRACE(ranked.strategy.ToString());
      options.distribution = {ranked.strategy, devices};
      const MatMulPlan plan =
          MatMulPlan::Make(shapes, *options.distribution).value();
      ExpectTiling(plan.a, shapes.a);
      ExpectTiling(plan.b, shapes.b);
      ExpectTiling(plan.out, plan.out_shape);
      if (plan.k_cut == 1 || type == kInt8)
        EXPECT_TRUE(SameBytes(MatMul(a.ref(), b.ref(), options)->bytes(),
                              whole.bytes()));
    }
  }
}

TEST(StrategyTest, PlansAndCostsAKCutWithARepeat) {
  const MatMulShapes shapes = {{128, 32}, {32, 64}};
  const MatMulPlan plan =
      MatMulPlan::Make(shapes, {{{2, 2}, {2, 1}}, 8, true}).value();
  EXPECT_EQ(plan.a.dev_matrix, (Shape{2, 2, 1, 2}));
  EXPECT_EQ(plan.b.tensor_map, (Shape{2, 1}));
  EXPECT_EQ(plan.b.MirrorGroups(), (RankGroups{{0, 1, 4, 5}, {2, 3, 6, 7}}));
  EXPECT_EQ(plan.ForwardGroups(), (RankGroups{{0, 2}, {1, 3}, {4, 6}, {5, 7}}));
  EXPECT_EQ(plan.out.SliceOf(plan.out_shape, 6), (Slice{{96, 0}, {32, 64}}));
  EXPECT_THAT(
      StrategyCost::Of(plan, kFloat32, {"NZ"}).value(),
      ::testing::FieldsAre(24576, 17408, 4096, 8192, 6989414.4, true, 0));
}

TEST(StrategyTest, RanksDataParallelismFirstAndFlagsBrokenTiles) {
  const std::vector<RankedStrategy> all =
      SearchStrategies({{4096, 8}, {8, 16}}, 8, kFloat16, {"NZ"}).value();
  EXPECT_EQ(all.size(), 20);
  EXPECT_EQ(all[0].strategy.ToString(), "((8,1),(1,1))");
  EXPECT_THAT(all[0].cost,
              ::testing::FieldsAre(8447, 0, 255, 8448, 8549, false, 8448));
}

TEST(StrategyTest, NamesTheOperandTheAxisAndTheRule) {
  const MatMulShapes shapes = {{12, 8}, {8, 4}};
  EXPECT_TRUE(MatMulPlan::Make(shapes, {{{2, 2}, {2, 2}}, 4})->gathered);
  EXPECT_ERROR(MatMulPlan::Make(shapes, {{{2, 2}, {2, 2}}, 4, true}),
               "gathered form");
  EXPECT_ERROR(MatMulPlan::Make(shapes, {{{3, 1}, {1, 1}}, 8}),
               "the cut of 3 on axis 0 of A must be a power of two");
  EXPECT_ERROR(
      MatMulPlan::Make(shapes, {{{1, 2}, {4, 1}}}),
      "K must be cut alike, but axis 1 of A is cut in 2 and axis 0 of B in 4");
  EXPECT_ERROR(MatMulPlan::Make(shapes, {{{4, 2}, {2, 1}}, 12}),
               "takes 8 devices, which does not divide 12");
  EXPECT_ERROR(MatMulPlan::Make(shapes, {{{2, 4}, {4, 1}}, 8, true}),
               "cuts M in 8");
  EXPECT_ERROR(MatMulPlan::Make(shapes, {{{1}, {1, 1}}}), "needs 2 cuts");
}

std::vector<Reals> RunCollective(const Collective& collective, DataType type,
                                 const Shape& shape,
                                 const std::vector<Reals>& values) {
  std::vector<Tensor> members;
  for (const Reals& member : values)
    members.push_back(TensorOf(type, shape, member));
  const Collective::Result result = collective.Run(Refs(members)).value();
  std::vector<Reals> outputs;
  for (int64_t rank = 0; rank < std::ssize(values); ++rank) {
    outputs.push_back(RealsOf(
        Window(result.whole.ref(),
               result.sharding.SliceOf(result.whole.layout().shape(), rank))
            .value()));
  }
  return outputs;
}

TEST(CollectiveTest, EachMovesWhatItsNameSays) {
  const auto run = [](const Collective& collective) {
    return RunCollective(collective, kInt8, {2, 2},
                         {{1, 2, 3, 100}, {5, -6, 7, 100}});
  };
  EXPECT_THAT(run({}), ::testing::Each(Reals{6, -4, 10, -56}));
  EXPECT_EQ(run({.reduction = {Reduction::Op::kProd, {}, kInt32}})[0],
            (Reals{5, -12, 21, 10000}));
  EXPECT_EQ(run({.reduction = {Reduction::Op::kMin}})[0],
            (Reals{1, -6, 3, 100}));
  EXPECT_THAT(run({Collective::kReduceScatter, {Reduction::Op::kMax}}),
              ElementsAre(Reals{5, 2}, Reals{7, 100}));
  EXPECT_THAT(run({.kind = Collective::kAllGather, .concat_axis = -1}),
              ::testing::Each(Reals{1, 2, 5, -6, 3, 100, 7, 100}));
  EXPECT_THAT(run({Collective::kAllToAll}),
              ElementsAre(Reals{1, 2, 5, -6}, Reals{3, 100, 7, 100}));
  EXPECT_THAT(run({.kind = Collective::kAllToAll, .split_axis = 1}),
              ElementsAre(Reals{1, 3, 5, 7}, Reals{2, 100, -6, 100}));
  EXPECT_THAT(run({.kind = Collective::kBroadcast, .root = 1}),
              ::testing::Each(Reals{5, -6, 7, 100}));
}

TEST(CollectiveTest, TheOrderAndTypeOfASumAreTheStatedOnes) {
  // In float16, 2048 + 1 is 2048.
  const auto sum = [](const Reduction& reduction) {
    return RunCollective(
        {.reduction = reduction}, kFloat16, {4},
        {Reals(4, 2048), Reals(4, 1), Reals(4, -2048), Reals(4, 1)})[0];
  };
  EXPECT_EQ(sum({}), Reals(4, 1));
  EXPECT_EQ(sum({.order = Reduction::Order::kRing}), (Reals{2, 2, 0, 1}));
  EXPECT_EQ(sum({.order = Reduction::Order::kHalvingDoubling}), Reals(4, 2));
  EXPECT_EQ(sum({.type = kFloat32}), Reals(4, 2));
}

Sharding AnySharding(Random& random) {
  Sharding sharding = {{}, {-1, -1, -1}};
  for (int axis = 0; axis < 3; ++axis) {
    sharding.dev_matrix.push_back(random.Pick({1, 2, 3, 4}));
    if (!random.OneIn(4))
      sharding.tensor_map[static_cast<int>(random.Between(0, 2))] = axis;
  }
  return sharding;
}

TEST(RedistributionTest, GivesEachRankItsSliceAndComesBackUnchanged) {
  Random random(2);
  const Shape shape = {12, 12, 24};
  for (int i = 0; i < 40 && !HasFailure(); ++i) {
    const Tensor whole =
        AnyTensor(random, random.Pick({kInt4, kFloat16}), shape);
    const auto slices = [&](const Sharding& sharding, const Storage& storage) {
      std::vector<Tensor> parts;
      for (int64_t rank = 0; rank < sharding.devices(); ++rank)
        parts.push_back(
            Stored(Window(whole.ref(), sharding.SliceOf(shape, rank)).value(),
                   storage));
      return parts;
    };
    const Sharding from = AnySharding(random);
    const Sharding to = AnySharding(random);
    std::vector<Tensor> held = slices(from, {"NZ"});
    for (const auto& [move, format] :
         {std::pair(Redistribution{shape, from, to}, "ZN"),
          {Redistribution{shape, to, from}, "NZ"}}) {
      ASSERT_OK(move.Check());
      std::vector<Tensor> next;
      for (const Tensor& want : slices(move.to, {format})) {
        next.push_back(
            move.Assemble(std::ssize(next), Refs(held), want.layout()).value());
        ASSERT_TRUE(SameBytes(next.back().bytes(), want.bytes()));
      }
      held = std::move(next);
    }
    for (int64_t rank = 0; rank < from.devices(); ++rank) {
      EXPECT_THAT((Redistribution{shape, from, from}.TransfersTo(rank)),
                  ElementsAre(::testing::Field(&Transfer::from, rank)));
    }
  }
}

}  // namespace
}  // namespace npuref
