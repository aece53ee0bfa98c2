// A small tiled MatMul with a switch for planted bugs. Each shows only at some
// shapes, and one command finds and names it:
//
//   npuref test examples/buggy_kernel.json -- bazel-bin/examples/buggy_kernel
//   k-tail
//
// It knows nothing of npuref: it reads input/, takes its sizes from the
// environment, and writes output/.

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr std::string_view kBugs[] = {
    "none",          "k-tail",        "stale-tile", "b-stride",
    "bias-per-slab", "double-buffer", "last-row",   "bias-offset"};

// A core sums one tile of the output at a time, over slabs of K.
constexpr size_t kTile = 32;
constexpr size_t kSlab = 128;
constexpr size_t kCores = 8;

struct Gemm {
  // Adds the products of one slab to a tile's sums.
  void AddSlab(size_t row, size_t column, size_t first, float* sums) const {
    size_t depth = std::min(kSlab, k - first);
    // A later slab is summed 16 k at a time, and the rest is forgotten.
    if (bug == "k-tail" && first > 0) depth -= depth % 16;
    // B's rows are taken for padded to whole tiles, once there are several.
    const size_t pitch =
        bug == "b-stride" && n > kTile ? (n + kTile - 1) / kTile * kTile : n;
    // The third slab's B is not waited for, so its buffer still has the first
    // one's.
    const size_t b_first =
        bug == "double-buffer" && first == 2 * kSlab ? 0 : first;
    for (size_t i = 0; i < std::min(kTile, m - row); ++i) {
      for (size_t step = 0; step < depth; ++step) {
        const float factor = a[(row + i) * k + first + step];
        const float* b_row = &b[(b_first + step) * pitch + column];
        for (size_t j = 0; j < kTile; ++j)
          sums[i * kTile + j] += factor * b_row[j];
      }
    }
  }

  void RunTile(size_t row, size_t column, float* sums) {
    // A core's later tiles start from its earlier one's sums.
    if (bug != "stale-tile") std::fill_n(sums, kTile * kTile, 0);
    for (size_t first = 0; first < k; first += kSlab)
      AddSlab(row, column, first, sums);
    const size_t biases = bug == "bias-per-slab" ? (k + kSlab - 1) / kSlab : 1;
    const size_t bias_column =
        bug == "bias-offset" ? column % (2 * kTile) : column;
    // The store's mask is off by one in a ragged tile after the first.
    const bool loses_row = bug == "last-row" && row > 0 && m - row < kTile;
    for (size_t i = 0; i < std::min(kTile, m - row) - (loses_row ? 1 : 0);
         ++i) {
      for (size_t j = 0; j < std::min(kTile, n - column); ++j)
        y[(row + i) * n + column + j] =
            sums[i * kTile + j] +
            static_cast<float>(biases) * bias[bias_column + j];
    }
  }

  void Run() {
    std::vector<float> accumulators(kCores * kTile * kTile);
    size_t tile = 0;
    for (size_t row = 0; row < m; row += kTile) {
      for (size_t column = 0; column < n; column += kTile)
        RunTile(row, column, &accumulators[tile++ % kCores * kTile * kTile]);
    }
  }

  std::string_view bug;
  size_t m;
  size_t k;
  size_t n;
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> bias;
  std::vector<float> y;
};

size_t Size(const char* variable) {
  const char* const text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoul(text, nullptr, 10);
}

// The buffer has `count` values, and zeros after those of the file.
std::vector<float> Read(const std::string& name, size_t count) {
  std::vector<float> values(count);
  std::ifstream("input/" + name + ".bin", std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()),
            static_cast<std::streamsize>(count * sizeof(float)));
  return values;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view bug = argc > 1 ? argv[1] : "none";
  const size_t m = Size("NPUREF_M");
  const size_t k = Size("NPUREF_K");
  const size_t n = Size("NPUREF_N");
  if (m * k * n == 0 ||
      std::find(std::begin(kBugs), std::end(kBugs), bug) == std::end(kBugs)) {
    std::fputs(
        "Run it under `npuref test examples/buggy_kernel.json --`, with one "
        "of:",
        stderr);
    for (const std::string_view name : kBugs)
      std::fprintf(stderr, " %s", std::string(name).c_str());
    std::fputs("\n", stderr);
    return 2;
  }
  Gemm gemm = {bug,
               m,
               k,
               n,
               Read("a", m * k),
               Read("b", k * (n + kTile)),
               Read("bias", n),
               Read("y.prefill", m * n)};
  gemm.Run();
  std::ofstream output("output/y.bin", std::ios::binary);
  output.write(reinterpret_cast<const char*>(gemm.y.data()),
               static_cast<std::streamsize>(gemm.y.size() * sizeof(float)));
  return output.flush() ? 0 : 1;
}
