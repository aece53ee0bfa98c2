#include <atomic>
#include <stdexcept>

#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/thread_pool.h"
#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

TEST(TextTest, KnowsEachTypeByItsNames) {
  for (const TypeInfo& info : kTypes) {
    EXPECT_EQ(&Info(info.type), &info);
    EXPECT_EQ(ParseDataType(info.name).value(), info.type);
  }
  for (const char* name : {"fp16", "HALF", "DT_FLOAT16"})
    EXPECT_EQ(ParseDataType(name).value(), DataType::kFloat16);
  EXPECT_EQ(ParseDataType("DT_FLOAT").value(), DataType::kFloat32);
  EXPECT_EQ(ParseDataType("DT_BF16").value(), DataType::kBFloat16);
  EXPECT_ERROR(ParseDataType("DT_UINT1"), "not supported");
  EXPECT_ERROR(ParseDataType("float\n17"), "unknown type \"float\\n17\"");
  EXPECT_ERROR(ParseDataType(""), "unknown type");
}

TEST(TextTest, ReadsListsInEachSpelling) {
  for (const char* text : {"2,-3", "[2, -3]", " (2,-3,) "})
    EXPECT_EQ(ParseList(text).value(), (Shape{2, -3}));
  for (const char* text : {"", "[]", "( )"})
    EXPECT_EQ(ParseList(text).value(), Shape());
  for (const char* text : {"2,,3", "2x3", "[2,3)", ",", "99999999999999999999"})
    EXPECT_ERROR(ParseList(text), "whole number");
  EXPECT_ERROR(ParseList("1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"), "more than 16");
}

TEST(ThreadPoolTest, RunsEachTaskOnceWithWorkersThatNeverOverlap) {
  ThreadPool pool(7);
  for (int tasks = 0; tasks < 200; ++tasks) {
    std::vector<std::atomic<int>> runs(tasks);
    std::vector<std::atomic<int>> busy(std::min(tasks, 7));
    ParallelFor(&pool, tasks, [&](int64_t task, int worker) {
      EXPECT_EQ(busy.at(worker)++, 0);
      ParallelFor(&pool, 3, [&](int64_t, int) { ++runs[task]; });
      --busy[worker];
    });
    for (const std::atomic<int>& count : runs) ASSERT_EQ(count, 3);
  }
}

TEST(ThreadPoolTest, ReportsTheLowestFailureAndPassesExceptionsOn) {
  ThreadPool pool(4);
  EXPECT_EQ(Message(TryParallelFor(&pool, 1000,
                                   [](int64_t task, int) {
                                     return task % 100 == 37 ? Invalid(task)
                                                             : absl::OkStatus();
                                   })),
            "37");
  EXPECT_THROW(ParallelFor(&pool, 100,
                           [](int64_t, int) { throw std::length_error(""); }),
               std::length_error);
}

}  // namespace
}  // namespace npuref
