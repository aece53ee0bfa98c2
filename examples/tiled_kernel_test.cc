// Tests a hand-tiled MatMul against goldens that Bazel builds from
// tiled_kernel.json. No tolerance is written anywhere.

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/testing/matchers.h"

namespace {

constexpr int kTile = 16;

int Tiles(int extent) { return (extent + kTile - 1) / kTile; }

// Where a tile of a FRACTAL_NZ matrix of `rows` rows starts.
int TileAt(int rows, int tile_row, int tile_column) {
  return (tile_column * Tiles(rows) + tile_row) * kTile * kTile;
}

// Adds the first `depth` products of two tiles to a third.
void MultiplyTiles(const float* a, const float* b, int depth, float* y) {
  for (int i = 0; i < kTile; ++i) {
    for (int j = 0; j < kTile; ++j) {
      float sum = 0;
      for (int k = 0; k < depth; ++k)
        sum += a[i * kTile + k] * b[k * kTile + j];
      y[i * kTile + j] += sum;
    }
  }
}

// Without `mask_tail` it has a common fault, which zeros in the padding hide.
void Kernel(const float* a, const float* b, float* y, int m, int k, int n,
            bool mask_tail) {
  for (int row = 0; row < Tiles(m); ++row) {
    for (int column = 0; column < Tiles(n); ++column) {
      float* tile = y + TileAt(m, row, column);
      std::fill_n(tile, kTile * kTile, 0);
      for (int step = 0; step < Tiles(k); ++step) {
        const int depth = mask_tail ? std::min(kTile, k - step * kTile) : kTile;
        MultiplyTiles(a + TileAt(m, row, step), b + TileAt(k, step, column),
                      depth, tile);
      }
    }
  }
}

std::vector<float> Floats(const std::vector<std::byte>& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

std::string Golden(int m, int k) {
  return npuref::GoldenFolder("case_K" + std::to_string(k) + "_M" +
                              std::to_string(m) + "_N33");
}

std::vector<float> Launch(int m, int k, bool mask_tail) {
  const std::vector<float> a = Floats(npuref::GoldenInput(Golden(m, k), "a"));
  const std::vector<float> b = Floats(npuref::GoldenInput(Golden(m, k), "b"));
  std::vector<float> y = Floats(npuref::GoldenPrefill(Golden(m, k)));
  if (!testing::Test::HasFailure())
    Kernel(a.data(), b.data(), y.data(), m, k, 33, mask_tail);
  return y;
}

TEST(TiledKernelTest, MatchesEachGolden) {
  for (const int m : {1, 17}) {
    for (const int k : {16, 40})
      EXPECT_THAT(Launch(m, k, true), npuref::MatchesGolden(Golden(m, k)));
  }
}

TEST(TiledKernelTest, TheMatcherNamesTheCauseOfAFault) {
  testing::StringMatchResultListener message;
  EXPECT_FALSE(testing::ExplainMatchResult(
      npuref::MatchesGolden(Golden(17, 40)), Launch(17, 40, false), &message));
  EXPECT_THAT(message.str(), testing::HasSubstr("padding-read"));
}

}  // namespace
