// What most tests share: status matchers, seeded data, and a fixture that runs
// on every SIMD target.

#ifndef NPUREF_TESTS_SUPPORT_SUPPORT_H_
#define NPUREF_TESTS_SUPPORT_SUPPORT_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <ostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/base/shape.h"
#include "npuref/base/tensor_view.h"
#include "npuref/layout/simd.h"

namespace npuref {

using ByteVector = std::vector<std::byte>;

void PrintTo(const Shape& shape, std::ostream* out);

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The error's message, or "OK".
template <typename Result>
std::string Message(const Result& result) {
  return result.ok() ? "OK" : std::string(StatusOf(result).message());
}

#define ASSERT_OK(...) ASSERT_EQ(Message(__VA_ARGS__), "OK")
#define EXPECT_ERROR(result, part) \
  EXPECT_THAT(Message(result), ::testing::HasSubstr(part))

// Names the first byte that differs, rather than printing both.
::testing::AssertionResult SameBytes(Bytes got, Bytes want);

template <typename T>
Bytes BytesOf(const std::vector<T>& values) {
  return std::as_bytes(std::span(values));
}

template <typename T>
std::vector<T> ValuesOf(Bytes bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Word() { return engine_(); }
  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Word() % (high - low + 1));
  }
  bool OneIn(int n) { return Word() % n == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Word() % choices.size()];
  }
  ByteVector Fill(int64_t size);

 private:
  std::mt19937_64 engine_;
};

// Memory that ends at an unmapped page, so that an overrun crashes.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(Bytes content);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  MutableBytes bytes() const { return bytes_; }

 private:
  MutableBytes mapping_;
  MutableBytes bytes_;
};

class OnEveryTarget : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ASSERT_OK(UseSimdTarget(GetParam())); }
  void TearDown() override { ASSERT_OK(UseSimdTarget(SimdTargets().front())); }
};

#define NPUREF_SUITE_ON_EVERY_TARGET(Suite)                               \
  class Suite : public OnEveryTarget {};                                  \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(SimdTargets()), \
                           [](const auto& test) { return test.param; })

// A new, empty folder for one test.
class Folder {
 public:
  Folder();

  std::string operator/(const std::string& name) const {
    return path_ + "/" + name;
  }
  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& content) const;
  std::string Write(const std::string& name, Bytes content) const;
  std::string Read(const std::string& name) const;
  // Every file and folder below it, sorted.
  std::vector<std::string> List() const;

 private:
  std::string path_;
};

}  // namespace npuref

#endif  // NPUREF_TESTS_SUPPORT_SUPPORT_H_
