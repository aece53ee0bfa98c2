#include "npuref/tests/support/support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "npuref/base/text.h"

namespace npuref {

void PrintTo(const Shape& shape, std::ostream* out) { *out << ToString(shape); }

::testing::AssertionResult SameBytes(Bytes got, Bytes want) {
  if (got.size() != want.size()) {
    return ::testing::AssertionFailure()
           << got.size() << " bytes, not " << want.size();
  }
  const auto [g, w] = std::ranges::mismatch(got, want);
  if (g == got.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "byte " << g - got.begin() << " of " << got.size() << " is "
         << static_cast<int>(*g) << ", not " << static_cast<int>(*w);
}

ByteVector Random::Fill(int64_t size) {
  ByteVector bytes(size);
  for (int64_t i = 0; i < size; i += 8) {
    const uint64_t word = Word();
    std::memcpy(&bytes[i], &word, std::min<int64_t>(8, size - i));
  }
  return bytes;
}

GuardedBuffer::GuardedBuffer(Bytes content) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = RoundUp(std::ssize(content), page);
  void* start = mmap(nullptr, usable + 2 * page, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mapping_ = {static_cast<std::byte*>(start), usable + 2 * page};
  mprotect(mapping_.data() + page, usable, PROT_READ | PROT_WRITE);
  bytes_ = mapping_.subspan(page + usable - content.size(), content.size());
  std::ranges::copy(content, bytes_.begin());
}

GuardedBuffer::~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

Folder::Folder() : path_(::testing::TempDir() + "XXXXXX") {
  EXPECT_NE(mkdtemp(path_.data()), nullptr);
}

std::string Folder::Write(const std::string& name,
                          const std::string& content) const {
  const std::filesystem::path path = *this / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::string Folder::Write(const std::string& name, Bytes content) const {
  return Write(name, std::string(reinterpret_cast<const char*>(content.data()),
                                 content.size()));
}

std::string Folder::Read(const std::string& name) const {
  const std::ifstream file(*this / name, std::ios::binary);
  EXPECT_TRUE(file.is_open()) << name;
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

std::vector<std::string> Folder::List() const {
  std::vector<std::string> names;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(path_)) {
    names.push_back(entry.path().lexically_relative(path_));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace npuref
