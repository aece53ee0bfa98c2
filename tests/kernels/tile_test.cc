// The tile kernels against a loop over elements. Plans reach the streaming ones
// only with outputs of many megabytes.

#include "npuref/kernels/tile.h"

#include <algorithm>

#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

NPUREF_SUITE_ON_EVERY_TARGET(TileTest);

// Runs are mostly those of the storage formats, with or without padding.
Tile AnyTile(Random& random, bool transposed) {
  Tile tile = {.width = random.Pick({1, 2, 2, 4, 4, 8}),
               .cold = random.OneIn(2)};
  const int64_t width = tile.width;
  const int64_t height =
      random.Pick<int64_t>({32 / width, 64 / width, random.Between(1, 300)});
  const int64_t kept = random.OneIn(2) ? height : random.Between(1, height);
  const int64_t runs = random.Between(1, 70);
  const auto gap = [&] { return random.Pick({0, 0, 0, 1, 16}) * width; };
  tile.pad = height - kept;
  // Nothing is mapped there, and fetching must not mind.
  tile.upcoming = random.OneIn(3) ? 64 : 0;
  tile.loops[0] = {kept, transposed ? runs * width + gap() : width, width};
  tile.loops[1] = {runs, transposed ? width : kept * width + gap(),
                   height * width + gap()};
  int64_t src =
      transposed ? kept * tile.loops[0].src : runs * tile.loops[1].src;
  int64_t dst = runs * tile.loops[1].dst;
  for (Loop* loop : {&tile.loops[2], &tile.loops[3]}) {
    *loop = {random.Between(1, 2), src + gap(), dst + gap()};
    src = loop->extent * loop->src;
    dst = loop->extent * loop->dst;
  }
  // As between ND and a fractal format: the third loop goes along each row.
  if (!transposed && random.OneIn(3)) {
    tile.loops[2].src = kept * width;
    tile.loops[1].src = tile.loops[2].extent * kept * width + gap();
  }
  return tile;
}

// A few channels from each block of a storage format, to dense pixels.
Tile FewChannels(Random& random) {
  const int width = random.Pick({1, 2, 4});
  const int64_t channels = random.Between(1, 16 / width);
  const Loop pixels = {.extent = random.Between(1, 70),
                       .src = random.Pick({16, 32, 64}),
                       .dst = channels * width};
  const Loop images = {.extent = random.Between(1, 3),
                       .src = pixels.extent * pixels.src,
                       .dst = pixels.extent * pixels.dst + random.Pick({0, 4})};
  return {.loops = {{channels, width, width}, pixels, images, {1, 0, 0}},
          .width = width};
}

// The source ends at an unmapped page, and the destination has any alignment.
void Check(Random& random, const Tile& tile, bool transposed) {
  int64_t src_size = tile.width;
  int64_t dst_size = (1 + tile.pad) * tile.width;
  for (const Loop& loop : tile.loops) {
    src_size += (loop.extent - 1) * loop.src;
    dst_size += (loop.extent - 1) * loop.dst;
  }
  const int64_t offset = random.Pick({0, 0, 16, 32, 1, 4});
  const GuardedBuffer in(random.Fill(src_size));
  ByteVector want = random.Fill(RoundUp(offset + dst_size, 64));
  const GuardedBuffer out(want);
  const Loop& run = tile.loops[0];
  ForEachRunOffset(tile, [&](int64_t from, int64_t to) {
    std::byte* target = &want[offset + to];
    std::fill_n(target, (run.extent + tile.pad) * tile.width, std::byte{0});
    for (int64_t i = 0; i < run.extent; ++i)
      std::copy_n(&in.bytes()[from + i * run.src], tile.width,
                  target + i * run.dst);
  });
  const std::byte* src = in.bytes().data();
  const bool stream = !random.OneIn(3);
  if (transposed) {
    Transpose(tile, src, src + src_size, &out.bytes()[offset], stream);
  } else {
    CopyRuns(tile, src, &out.bytes()[offset], stream);
  }
  FinishStreaming();
  ASSERT_TRUE(SameBytes(out.bytes(), want))
      << "width " << tile.width << ", " << tile.loops[1].extent << " runs of "
      << run.extent << " and " << tile.pad << " zeros, stream " << stream;
}

TEST_P(TileTest, CopiesRunsAndTheirPadding) {
  Random random(1);
  for (int i = 0; i < 3000 && !HasFailure(); ++i)
    Check(random, AnyTile(random, /*transposed=*/false), /*transposed=*/false);
}

TEST_P(TileTest, CopiesAFewChannelsAndNothingBeyondThem) {
  Random random(3);
  for (int i = 0; i < 1000 && !HasFailure(); ++i)
    Check(random, FewChannels(random), /*transposed=*/false);
}

TEST_P(TileTest, TransposesPlanesAndTheirPadding) {
  Random random(2);
  for (int i = 0; i < 6000 && !HasFailure(); ++i)
    Check(random, AnyTile(random, /*transposed=*/true), /*transposed=*/true);
}

}  // namespace
}  // namespace npuref
