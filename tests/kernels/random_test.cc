#include "npuref/kernels/random.h"

#include <bit>

#include "npuref/selftest/oracle/random.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

NPUREF_SUITE_ON_EVERY_TARGET(RandomTest);

TEST_P(RandomTest, GivesPhiloxsPublishedAnswerForZero) {
  std::vector<uint32_t> words(kRandomGroup);
  RandomWords(0, 0, kRandomGroup, words.data());
  words.resize(4);
  EXPECT_EQ(words, (std::vector<uint32_t>{0x6627E8D5, 0xE169C58D, 0xBC57AC4C,
                                          0x9B00DBD8}));
}

TEST_P(RandomTest, AnyWordDependsOnItsKeyAndIndexAlone) {
  Random random(1);
  for (const int64_t first :
       {int64_t{0}, 5 * kRandomGroup, (int64_t{1} << 34) - kRandomGroup}) {
    const uint64_t key = random.Word();
    std::vector<uint32_t> words(3 * kRandomGroup);
    RandomWords(key, first, std::ssize(words), words.data());
    std::vector<uint32_t> floats = words;
    WordsToUniform(-0.3F, 1.7F, std::ssize(floats), floats.data());
    for (int64_t i = 0; i < std::ssize(words); ++i) {
      ASSERT_EQ(words[i], oracle::Philox(key, (first + i) / 4)[i % 4]);
      ASSERT_EQ(std::bit_cast<float>(floats[i]),
                -0.3F + 1.7F * (static_cast<float>(words[i] >> 8) / 0x1p24F));
    }
  }
}

}  // namespace
}  // namespace npuref
