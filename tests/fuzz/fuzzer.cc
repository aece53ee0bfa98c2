// libFuzzer's entry points, for the target that NPUREF_FUZZ_TARGET names. Its
// seeds go into NPUREF_FUZZ_FOLDER/corpus.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "npuref/tests/fuzz/targets.h"

namespace {

const npuref::FuzzTarget* target = nullptr;
std::string folder;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("NPUREF_FUZZ_TARGET");
  const char* given = std::getenv("NPUREF_FUZZ_FOLDER");
  for (const npuref::FuzzTarget& known : npuref::FuzzTargets()) {
    if (name != nullptr && known.name == name) target = &known;
    if (name == nullptr) std::printf("%s\n", std::string(known.name).c_str());
  }
  if (target == nullptr || given == nullptr) std::exit(name == nullptr ? 0 : 2);
  folder = given;
  std::filesystem::create_directories(folder + "/corpus");
  int number = 0;
  for (const std::string& seed : npuref::FuzzSeeds(name, folder))
    std::ofstream(folder + "/corpus/seed" + std::to_string(number++),
                  std::ios::binary)
        << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({reinterpret_cast<const char*>(data), size}, folder)
      .IgnoreError();
  return 0;
}
