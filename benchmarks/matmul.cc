// Each unit beside OpenBLAS's sgemm on float32 copies, on one thread. Packing
// and allocating the result count for us; OpenBLAS writes into a touched
// buffer. NPUREF_OPENBLAS is the library's path, which benchmarks/run sets.

#include "npuref/ops/matmul.h"

#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "npuref/base/text.h"
#include "npuref/benchmarks/ratio.h"
#include "npuref/catalog/call.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/gemm/unit_presets.h"

namespace npuref {
namespace {

using enum DataType;

// cblas_sgemm.
using Sgemm = void(int order, int transpose_a, int transpose_b, int m, int n,
                   int k, float alpha, const float* a, int a_pitch,
                   const float* b, int b_pitch, float beta, float* c,
                   int c_pitch);
Sgemm* sgemm = nullptr;

struct Workload {
  int m;
  int k;
  int n;
  bool transpose_b = false;
  int batches = 1;

  double Operations() const { return 2.0 * batches * m * k * n; }
  std::string Name() const {
    return absl::StrCat(batches == 1 ? "" : absl::StrCat(batches, "x"), m, "x",
                        k, "x", n, transpose_b ? "T" : "");
  }
};

constexpr Workload kWorkloads[] = {{1024, 1024, 1024},       {2048, 2048, 2048},
                                   {128, 4096, 11008},       {16, 4096, 4096},
                                   {512, 768, 3072, true},   {1000, 1001, 999},
                                   {128, 64, 128, false, 96}};

Tensor Uniform(DataType type, const Shape& shape, int seed) {
  std::mt19937 engine(seed);
  const float reach = IsFloat(type) ? 1 : 127.49F;
  std::uniform_real_distribution<float> uniform(-reach, reach);
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = uniform(engine);
  return ToPlain(
             TensorRef::Of({kFloat32, shape,
                            reinterpret_cast<const std::byte*>(values.data())})
                 .value(),
             type)
      .value();
}

Tensor Stored(const Shape& shape, const Storage& storage) {
  return Tensor::Copy(Uniform(kFloat16, shape, 1).ref(),
                      Layout::Make(kFloat16, shape, storage).value())
      .value();
}

const float* Floats(const Tensor& tensor) {
  return reinterpret_cast<const float*>(tensor.bytes().data());
}

struct Operands {
  Operands(const Workload& work, DataType type)
      : a(Uniform(type, {work.batches, work.m, work.k}, 1)),
        b(Uniform(type,
                  {work.batches, work.transpose_b ? work.n : work.k,
                   work.transpose_b ? work.k : work.n},
                  2)) {}

  Tensor Multiply(const MatMulOptions& options,
                  ThreadPool* pool = nullptr) const {
    return MatMul(a.ref(), b.ref(), options, pool).value();
  }

  Tensor a;
  Tensor b;
};

void BesideOpenBlas(benchmark::State& state, const std::string& group,
                    const Workload& work, DataType type,
                    const std::string& unit) {
  const Operands operands(work, type);
  const MatMulOptions options = {.transpose_b = work.transpose_b, .unit = unit};
  const Tensor a = ToPlain(operands.a.ref(), kFloat32).value();
  const Tensor b = ToPlain(operands.b.ref(), kFloat32).value();
  const Tensor ours =
      ToPlain(operands.Multiply(options).ref(), kFloat32).value();
  Tensor theirs = Tensor::Allocate(ours.layout()).value();
  const auto peer = [&] {
    constexpr int kRowMajor = 101;
    constexpr int kPlain = 111;
    constexpr int kTransposed = 112;
    for (int64_t i = 0; i < work.batches; ++i) {
      sgemm(
          kRowMajor, kPlain, work.transpose_b ? kTransposed : kPlain, work.m,
          work.n, work.k, 1, Floats(a) + i * work.m * work.k, work.k,
          Floats(b) + i * work.k * work.n, work.transpose_b ? work.k : work.n,
          0,
          reinterpret_cast<float*>(theirs.bytes().data()) + i * work.m * work.n,
          work.n);
    }
  };
  peer();
  // They sum in different orders, so they can only be close.
  const float tolerance = IsFloat(type) ? 0.01F : 100;
  for (int64_t i = 0; i < ElementCount(ours.layout().shape()); ++i) {
    if (!(std::fabs(Floats(ours)[i] - Floats(theirs)[i]) <= tolerance))
      return state.SkipWithError("results differ");
  }
  const Race race =
      RunBeside(state, group, [&] { operands.Multiply(options); }, peer);
  state.counters["GFLOP/s"] = work.Operations() / race.ours / 1e9;
}

// Beside our own plain run on one thread.
void BesidePlain(benchmark::State& state, const std::string& group,
                 const MatMulOptions& options, int threads) {
  const Operands operands({2048, 2048, 2048}, kFloat16);
  ThreadPool pool(threads);
  RunBeside(
      state, group, [&] { operands.Multiply(options, &pool); },
      [&] { operands.Multiply({}); });
}

// Beside the h100 preset on the same inputs.
void RegisterBesideH100(const std::string& unit, std::string_view inputs) {
  for (const std::string_view input :
       absl::StrSplit(inputs, ' ', absl::SkipEmpty())) {
    const DataType type = ParseDataType(input).value();
    RegisterRace(absl::StrCat("presets/", unit, "/", input),
                 [=](benchmark::State& state) {
                   const Operands operands({512, 1024, 512}, type);
                   RunBeside(
                       state, "presets",
                       [&] { operands.Multiply({.unit = unit}); },
                       [&] { operands.Multiply({.unit = "h100"}); });
                 });
  }
}

// Each kind of convolution in ResNet-50.
struct Layer {
  int64_t channels;
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t side;
};
constexpr Layer kLayers[] = {
    {3, 64, 7, 2, 224},    {64, 64, 1, 1, 56},   {64, 64, 3, 1, 56},
    {64, 256, 1, 1, 56},   {256, 64, 1, 1, 56},  {128, 128, 3, 2, 56},
    {256, 512, 1, 2, 56},  {128, 128, 3, 1, 28}, {128, 512, 1, 1, 28},
    {512, 128, 1, 1, 28},  {256, 256, 3, 1, 14}, {256, 1024, 1, 1, 14},
    {1024, 256, 1, 1, 14}, {512, 512, 3, 1, 7},  {512, 2048, 1, 1, 7},
    {2048, 512, 1, 1, 7}};

// Beside our own MatMul of as many operations, 1024 deep and 1024 wide.
void Convolve(benchmark::State& state, const Layer& layer) {
  const Tensor x =
      Stored({8, layer.channels, layer.side, layer.side}, {"NC1HWC0", "NCHW"});
  const Tensor w =
      Stored({layer.outputs, layer.channels, layer.taps, layer.taps},
             {"FRACTAL_Z", "NCHW"});
  const Conv2DOptions options = {.strides = Shape(2, layer.stride),
                                 .pads = Shape(4, layer.taps / 2)};
  const int64_t products =
      ElementCount(options.ResultShape(x.layout(), w.layout()).value()) *
      layer.channels * layer.taps * layer.taps;
  const Operands square({static_cast<int>(products >> 20), 1024, 1024},
                        kFloat16);
  RunBeside(
      state, "conv2d", [&] { Conv2D(x.ref(), w.ref(), options).value(); },
      [&] { square.Multiply({}); });
}

// An operator beside our own MatMul of as many products, which is
// `peer.k` deep and `peer.n` wide and has the same type of output.
void BesideMatMul(benchmark::State& state, const std::string& op,
                  const std::map<std::string, TensorRef>& inputs,
                  const std::string& options, const Workload& peer) {
  const Operands plain(peer, kFloat16);
  RunBeside(
      state, op, [&] { CallOperator(op, inputs, options).value(); },
      [&] { plain.Multiply({.out_type = kFloat16}); });
}

// The experts get from none to twice their even share of the rows.
void MultiplyGroups(benchmark::State& state, const Workload& work) {
  std::vector<int64_t> ends;
  const int64_t experts = work.batches;
  for (int64_t i = 0; i < experts; ++i)
    ends.push_back(work.m * i * (i + 1) / ((experts - 1) * experts));
  const Tensor x = Uniform(kFloat16, {work.m, work.k}, 1);
  const Tensor weight = Uniform(kFloat16, {experts, work.k, work.n}, 2);
  const TensorRef groups =
      TensorRef::Of(
          {kInt64, {experts}, reinterpret_cast<const std::byte*>(ends.data())})
          .value();
  BesideMatMul(
      state, "GroupedMatmul",
      {{"x", x.ref()}, {"weight", weight.ref()}, {"group_list", groups}},
      R"({"group_type": 0})", {work.m, work.k, work.n});
}

// The 3x3x3 layers of a ResNet for video, on clips of side / 3.5 frames.
void ConvolveClips(benchmark::State& state, int64_t channels, int64_t side) {
  const Shape shape = {2, channels, side * 2 / 7, side, side};
  const Tensor x = Stored(shape, {"NDC1HWC0", "NCDHW"});
  const Tensor filter =
      Stored({channels, channels, 3, 3, 3}, {"FRACTAL_Z_3D", "NCDHW"});
  const int64_t products = ElementCount(shape) * channels * 27;
  BesideMatMul(state, "Conv3DV2", {{"x", x.ref()}, {"filter", filter.ref()}},
               R"({"strides": [1, 1, 1, 1, 1], "pads": [1, 1, 1, 1, 1, 1]})",
               {static_cast<int>(products >> 20), 1024, 1024});
}

void RegisterOperators() {
  for (const Workload& work : {Workload{4096, 2048, 1408, false, 8},
                               Workload{8192, 1024, 512, false, 64}}) {
    RegisterRace("GroupedMatmul/" + work.Name(),
                 [=](benchmark::State& state) { MultiplyGroups(state, work); });
  }
  for (const int64_t channels : {64, 128, 256, 512}) {
    const int64_t side = 56 * 64 / channels;
    RegisterRace(
        absl::StrCat("Conv3DV2/", channels, "/", side),
        [=](benchmark::State& state) { ConvolveClips(state, channels, side); });
  }
}

void Register() {
  RegisterOperators();
  for (const Layer& layer : kLayers) {
    RegisterRace(absl::StrCat("conv2d/", layer.channels, ">", layer.outputs,
                              "/", layer.taps, "x", layer.taps, "/stride",
                              layer.stride, "/", layer.side),
                 [=](benchmark::State& state) { Convolve(state, layer); });
  }
  const std::pair<const char*, DataType> rows[] = {
      {"fp32", kFloat32}, {"fp32", kFloat16}, {"fp32", kBFloat16},
      {"int32", kInt8},   {"h100", kFloat16}, {"exact", kFloat16},
      {"exact", kFloat32}};
  for (const auto& [unit, type] : rows) {
    const std::string group = absl::StrCat(unit, "/", Name(type));
    for (const Workload& work : kWorkloads) {
      RegisterRace(group + "/" + work.Name(), [=](benchmark::State& state) {
        BesideOpenBlas(state, group, work, type, unit);
      });
    }
  }
  for (const UnitPreset& preset : UnitPresets()) {
    const std::string name(preset.names.substr(0, preset.names.find(' ')));
    RegisterBesideH100(name, preset.inputs);
    RegisterBesideH100(name + ",sum=float16", preset.inputs_of_float16_sum);
  }
  RegisterRace("two_threads/2048x2048x2048", [](benchmark::State& state) {
    BesidePlain(state, "two_threads", {}, 2);
  });
  RegisterRace("eight_ranks/2048x2048x2048", [](benchmark::State& state) {
    BesidePlain(state, "eight_ranks",
                {.distribution = Distribution{{{1, 4, 1}, {1, 1, 2}}}}, 1);
  });
}

}  // namespace
}  // namespace npuref

int main(int argc, char** argv) {
  // benchmarks/run also sets the threads and the kernel that OpenBLAS uses.
  const char* path = std::getenv("NPUREF_OPENBLAS");
  void* library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (library == nullptr) {
    std::fprintf(stderr, "%s; use benchmarks/run matmul\n",
                 path == nullptr ? "NPUREF_OPENBLAS is not set" : dlerror());
    return 2;
  }
  npuref::sgemm =
      reinterpret_cast<npuref::Sgemm*>(dlsym(library, "cblas_sgemm"));
  benchmark::AddCustomContext("peer", reinterpret_cast<const char* (*)()>(dlsym(
                                          library, "openblas_get_config"))());
  npuref::Register();
  return npuref::RunRaces(argc, argv);
}
