// A few thousand seeded mutations of each fuzz target's seeds. A parser that
// crashes or hangs on one fails the test.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/tests/fuzz/targets.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

void Mutate(Random& random, std::string& text) {
  const size_t at = random.Word() % text.size();
  const size_t size = std::min<size_t>(random.Between(1, 12), text.size() - at);
  switch (random.Between(0, 5)) {
    case 0:
      text.erase(at, size);
      break;
    case 1:
      text.insert(random.Word() % text.size(), text.substr(at, size));
      break;
    case 2:
      text.replace(at, size, size, random.Pick({'\0', '\xFF', '9'}));
      break;
    case 3:
      text[at] = static_cast<char>(text[at] ^ 1 << random.Between(0, 7));
      break;
    default:
      if (const size_t digit = text.find_first_of("0123456789", at);
          digit != std::string::npos)
        text.replace(digit, 1,
                     random.Pick({"0", "1", "3", "-1", "17", "4294967296",
                                  "9223372036854775807", "null"}));
  }
}

class MutationTest : public ::testing::TestWithParam<FuzzTarget> {};

TEST_P(MutationTest, AcceptsItsSeedsAndSurvivesTheirMutations) {
  const Folder folder;
  const std::string scratch = folder / "";
  const std::vector<std::string> seeds = FuzzSeeds(GetParam().name, scratch);
  for (const std::string& seed : seeds)
    ASSERT_OK(GetParam().run(seed, scratch)) << seed;
  Random random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (int64_t edits = random.Between(1, 3); edits > 0 && !input.empty();
         --edits)
      Mutate(random, input);
    const GuardedBuffer guarded(AsBytes(input));
    const absl::Status status =
        GetParam().run(AsText(guarded.bytes()), scratch);
    ASSERT_EQ(status.ok(), status.message().empty());
    refused += status.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
}

INSTANTIATE_TEST_SUITE_P(Each, MutationTest, ::testing::ValuesIn(FuzzTargets()),
                         [](const auto& test) {
                           return std::string(test.param.name);
                         });

}  // namespace
}  // namespace npuref
