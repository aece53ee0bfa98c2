// Comparing equal tensors beside memcpy of one of them, and a diagnosis beside
// writing the golden, on one thread.

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "npuref/benchmarks/ratio.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/golden/values/random_tensor.h"

namespace npuref {
namespace {

using enum DataType;

Tensor Uniform(DataType type, const Shape& shape, uint64_t key) {
  return RandomTensor(*Layout::Make(type, shape, {"NZ"}), key, std::nullopt,
                      nullptr)
      .value();
}

void EqualData(benchmark::State& state, const Shape& shape) {
  const Tensor golden = Uniform(kFloat16, shape, 1);
  Tensor actual = Uniform(kFloat16, shape, 1);
  RunBeside(
      state, "equal data",
      [&] {
        if (!Compare(golden.ref(), actual.bytes())->passed)
          state.SkipWithError("they differ");
      },
      [&] {
        std::memcpy(actual.bytes().data(), golden.bytes().data(),
                    golden.bytes().size());
      });
}

// Noise has no cause, so every hypothesis runs. With `rule` exact, no bound is
// derived, and what is left is the diagnosis.
void Failure(benchmark::State& state, const Shape& sizes,
             const std::string& rule) {
  const std::string folder = std::filesystem::temp_directory_path() /
                             absl::StrCat("npuref-comparing-", getpid());
  const std::string path = folder + ".json";
  std::ofstream(path) << absl::Substitute(
      R"({"op": "MatMul", "outputs": [{"name": "y", "format": "NZ"}], "inputs": [
      {"name": "a", "dtype": "float16", "shape": [$0, $1], "format": "NZ"},
      {"name": "b", "dtype": "float16", "shape": [$1, $2], "format": "NZ"}]})",
      sizes[0], sizes[1], sizes[2]);
  const auto write = [&] {
    if (!WriteGolden(path, folder).ok()) state.SkipWithError("no golden");
  };
  write();
  const Tensor noise = Uniform(kFloat32, {sizes[0], sizes[2]}, 3);
  RunBeside(
      state, "failure under " + rule,
      [&] {
        if (CompareOutput(folder, "y", noise.bytes(), {rule})->passed)
          state.SkipWithError("noise passed");
      },
      write);
  std::filesystem::remove_all(folder);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  using npuref::Shape;
  for (const Shape& shape : {Shape{1000, 1001}, Shape{4096, 11008}}) {
    npuref::RegisterRace(
        absl::StrCat("equal/", shape[0], "x", shape[1]),
        [=](benchmark::State& state) { npuref::EqualData(state, shape); });
  }
  for (const std::string rule : {"exact", "residual", "bound"}) {
    for (const Shape& sizes : {Shape{48, 168, 96}, Shape{1024, 1024, 1024},
                               Shape{128, 4096, 4096}, Shape{4096, 16, 4096}}) {
      npuref::RegisterRace(
          absl::StrCat(rule, "/", sizes[0], "x", sizes[1], "x", sizes[2]),
          [=](benchmark::State& state) {
            npuref::Failure(state, sizes, rule);
          });
    }
  }
  return npuref::RunRaces(argc, argv);
}
