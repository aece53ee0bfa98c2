// The embedded core may need nothing from outside but these few functions: so
// no heap, no exceptions, no threads and no Abseil.

#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

TEST(CoreSymbolsTest, NeedsOnlyMemoryFunctionsFmaAndHighwaysDispatch) {
  std::set<std::string> needed;
  std::set<std::string> defined;
  std::ifstream listing("tests/kernels/core_symbols.txt");
  for (std::string line; std::getline(listing, line);) {
    std::string name;
    std::string kind;
    if (std::istringstream(line) >> name >> kind)
      (kind == "U" ? needed : defined).insert(name);
  }
  for (const char* entry : {"RunStep", "Fp32Kernel", "CastElements"}) {
    EXPECT_THAT(defined, ::testing::Contains(::testing::HasSubstr(entry)));
  }
  for (const std::string& name : defined) needed.erase(name);
  EXPECT_THAT(
      needed,
      ::testing::IsSubsetOf(
          {"memcpy", "memmove", "memset", "fmaf", "__stack_chk_fail",
           "_GLOBAL_OFFSET_TABLE_", "_ZN3hwy15GetChosenTargetEv",
           "_ZN3hwy16SupportedTargetsEv", "_ZN3hwy14DisableTargetsEl"}));
}

}  // namespace
