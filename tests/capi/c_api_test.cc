// What only a C caller can get wrong. tests/python checks the results.

#include "npuref/capi/c_api.h"

#include <thread>

#include "npuref/tests/support/support.h"

namespace npuref {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kShape[] = {2, 2};
constexpr float kValues[] = {1, 2, 3, 4};

#define EXPECT_REFUSED(call, part)          \
  EXPECT_EQ(call, NPUREF_INVALID_ARGUMENT); \
  EXPECT_THAT(npuref_last_error(), HasSubstr(part))

TEST(CApiTest, RefusesABadPlanAndLeavesItsOutputAlone) {
  npuref_plan* plan = nullptr;
  const auto create = [&](const int64_t* shape, size_t rank,
                          const char* options) {
    return npuref_plan_create("float32", shape, rank, "ND", "NZ", options,
                              &plan);
  };
  EXPECT_REFUSED(create(nullptr, 2, nullptr), "shape is null");
  EXPECT_REFUSED(create(kShape, 99, nullptr), "99 axes");
  EXPECT_REFUSED(create(kShape, 2, "{"), "options");
  EXPECT_REFUSED(create(kShape, 2, R"({"group": 2})"), "groups");
  EXPECT_REFUSED(create(kShape, 2, R"({"round": 1})"), "round");
  for (const std::string strides :
       {"[1, 1]", "[0, 1]", "[-2, 1]", "[5, 2]", "[2]"}) {
    EXPECT_REFUSED(
        create(kShape, 2, ("{\"strides\": " + strides + "}").c_str()),
        "strides");
  }
  EXPECT_REFUSED(
      npuref_plan_create(nullptr, kShape, 2, "ND", "ND", nullptr, &plan),
      "dtype is null");
  EXPECT_EQ(plan, nullptr);
  EXPECT_EQ(npuref_plan_dst_bytes(plan), 0);
  npuref_plan_destroy(plan);

  ASSERT_EQ(create(kShape, 2, nullptr), NPUREF_OK);
  ByteVector out(1024, std::byte{7});
  EXPECT_REFUSED(npuref_plan_run(plan, kValues, 12, out.data(), 1024, 1),
                 "16 bytes to 1024");
  EXPECT_REFUSED(npuref_plan_run(plan, nullptr, 16, out.data(), 1024, 1),
                 "is null");
  EXPECT_REFUSED(npuref_plan_run(plan, out.data(), 16, out.data(), 1024, 1),
                 "overlap");
  EXPECT_REFUSED(npuref_plan_run(plan, kValues, 16, out.data(), 1024, -1),
                 "threads is -1");
  EXPECT_EQ(out, ByteVector(1024, std::byte{7}));
  npuref_plan_destroy(plan);
}

TEST(CApiTest, ReadsNothingPastTheLastElementOfAStridedSource) {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    const int64_t shape[] = {random.Between(1, 40), random.Between(1, 40)};
    const int inner = static_cast<int>(random.Between(0, 1));
    int64_t strides[2];
    strides[inner] = random.Pick({1, 1, 3});
    strides[1 - inner] =
        strides[inner] * (shape[inner] + random.Between(0, 20));
    const std::string options = "{\"strides\": [" + std::to_string(strides[0]) +
                                ", " + std::to_string(strides[1]) + "]}";
    npuref_plan* plan = nullptr;
    ASSERT_EQ(npuref_plan_create("int8", shape, 2, "ND", "ND", options.c_str(),
                                 &plan),
              NPUREF_OK)
        << npuref_last_error();
    const int64_t size =
        (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] + 1;
    const GuardedBuffer in(random.Fill(size));
    ByteVector got(shape[0] * shape[1]);
    ASSERT_EQ(npuref_plan_run(plan, in.bytes().data(), size, got.data(),
                              got.size(), 1),
              NPUREF_OK);
    for (int64_t at = 0; at < std::ssize(got); ++at)
      ASSERT_EQ(
          got[at],
          in.bytes()[at / shape[1] * strides[0] + at % shape[1] * strides[1]]);
    npuref_plan_destroy(plan);
  }
}

TEST(CApiTest, NamesAMissingUnknownOrRepeatedInput) {
  npuref_tensor* x = nullptr;
  EXPECT_REFUSED(
      npuref_tensor_wrap("float32", kShape, 2, "ND", nullptr, kValues, 15, &x),
      "15 bytes");
  ASSERT_EQ(
      npuref_tensor_wrap("float32", kShape, 2, "ND", nullptr, kValues, 16, &x),
      NPUREF_OK);
  npuref_tensor* y = nullptr;
  const auto multiply = [&](std::vector<npuref_named_tensor> inputs) {
    return npuref_matmul(inputs.data(), inputs.size(), nullptr, 0, &y);
  };
  EXPECT_REFUSED(multiply({{"a", x}}), "\"b\" is missing");
  EXPECT_REFUSED(multiply({{"a", x}, {"b", x}, {"c", x}}),
                 "unknown input \"c\"");
  EXPECT_REFUSED(multiply({{"a", x}, {"a", x}}), "two tensors are named");
  EXPECT_REFUSED(multiply({{"a", x}, {"b", nullptr}}), "null");
  ASSERT_EQ(multiply({{"a", x}, {"b", x}}), NPUREF_OK);
  npuref_tensor_destroy(x);
  EXPECT_THAT(
      ValuesOf<float>({static_cast<const std::byte*>(npuref_tensor_data(y)),
                       npuref_tensor_bytes(y)}),
      ElementsAre(7, 10, 15, 22));
  npuref_tensor_destroy(y);
}

TEST(CApiTest, ACheckedCallTakesItsDataInTheOrderOfItsInputs) {
  npuref_tensor* x = nullptr;
  ASSERT_EQ(
      npuref_tensor_wrap("float32", kShape, 2, "ND", nullptr, kValues, 16, &x),
      NPUREF_OK);
  const npuref_named_tensor inputs[] = {{"b", x}, {"a", x}};
  npuref_call* call = nullptr;
  EXPECT_REFUSED(npuref_call_create("MatMul", inputs, 1, nullptr, &call),
                 "\"a\" is missing");
  EXPECT_EQ(call, nullptr);
  ASSERT_EQ(npuref_call_create("MatMul", inputs, 2, nullptr, &call), NPUREF_OK);
  npuref_tensor_destroy(x);

  constexpr float kSwap[] = {0, 1, 1, 0};
  const void* const data[] = {kSwap, kValues};
  const void* const lacking[] = {kSwap, nullptr};
  npuref_tensor* y = nullptr;
  EXPECT_REFUSED(npuref_call_run(call, lacking, 1, &y, 1), "null");
  EXPECT_REFUSED(npuref_call_run(call, data, 1, &y, 0), "room for 0");
  ASSERT_EQ(npuref_call_run(call, data, 1, &y, 1), NPUREF_OK);
  npuref_call_destroy(call);
  EXPECT_THAT(
      ValuesOf<float>({static_cast<const std::byte*>(npuref_tensor_data(y)),
                       npuref_tensor_bytes(y)}),
      ElementsAre(2, 1, 4, 3));
  npuref_tensor_destroy(y);
}

TEST(CApiTest, EachThreadHasItsOwnLastError) {
  npuref_tensor* tensor = nullptr;
  EXPECT_EQ(npuref_tensor_read("absent.npy", nullptr, &tensor),
            NPUREF_NOT_FOUND);
  std::thread([] {
    npuref_report* report = nullptr;
    const char* const words[] = {"info", nullptr};
    EXPECT_REFUSED(npuref_command(words, 2, &report),
                   "word of the command is null");
  }).join();
  EXPECT_THAT(npuref_last_error(), HasSubstr("absent.npy"));
  EXPECT_EQ(npuref_abi_version(), NPUREF_ABI_VERSION);
}

}  // namespace
}  // namespace npuref
