// Comparing equal tensors beside memcpy of one of them, and a diagnosis beside
// making the golden, on one thread.

#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "npuref/benchmarks/ratio.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/random_tensor.h"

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
  const auto make = [&] {
    std::vector<Tensor> tensors;
    tensors.push_back(Uniform(kFloat16, {sizes[0], sizes[1]}, 1));
    tensors.push_back(Uniform(kFloat16, {sizes[1], sizes[2]}, 2));
    tensors.push_back(
        MatMul(tensors[0].ref(), tensors[1].ref(), {.out_storage = {"NZ"}})
            .value());
    return tensors;
  };
  const std::vector<Tensor> golden = make();
  const Tensor noise = Uniform(kFloat32, {sizes[0], sizes[2]}, 3);
  const CompareOptions options = {
      .rule = rule,
      .computation = Computation::OfMatMul(golden[0].ref(), golden[1].ref())};
  RunBeside(
      state, "failure under " + rule,
      [&] {
        if (Compare(golden[2].ref(), noise.bytes(), options)->passed)
          state.SkipWithError("noise passed");
      },
      make);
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
  for (const std::string rule : {"exact", "bound"}) {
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
