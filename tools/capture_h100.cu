// Records what an H100's matrix unit gives for infinities, NaN, signed zeros,
// overflow, underflow and 8-bit floats. It writes TYPE-KIND.safetensors with
// a [M, K], b [K, N], bias [N] and the device's d = bias + a @ b.
//
//   nvcc -std=c++17 -gencode arch=compute_90a,code=sm_90a capture_h100.cu
//   ./a.out

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>

constexpr int kM = 64;
constexpr int kK = 64;
constexpr int kN = 8;

enum Type { kFloat16, kBFloat16, kTf32, kE4M3, kE5M2 };

struct Encoding {
  Type type;
  const char* name;
  const char* dtype;
  int bytes;
  int exponent_bits;
  int fraction_bits;
};

constexpr Encoding kFloat32 = {kTf32, "float32", "F32", 4, 8, 23};
constexpr Encoding kEncodings[] = {{kFloat16, "float16", "F16", 2, 5, 10},
                                   {kBFloat16, "bfloat16", "BF16", 2, 8, 7},
                                   {kTf32, "tf32", "F32", 4, 8, 10},
                                   {kE4M3, "float8_e4m3fn", "F8_E4M3", 1, 4, 3},
                                   {kE5M2, "float8_e5m2", "F8_E5M2", 1, 5, 2}};

struct Data {
  uint32_t a[kM * kK];
  uint32_t b[kK * kN];
  uint32_t bias[kN];
  uint32_t d[kM * kN];
};

// The four bytes that start at element `first`, `stride` elements apart.
__device__ uint32_t Word(const uint32_t* first, int stride, int bytes) {
  uint32_t word = 0;
  for (int i = 0; i < 4 / bytes; ++i)
    word |= first[i * stride] << (8 * bytes * i);
  return word;
}

#define MMA(shape_and_types)                                            \
  asm volatile("mma.sync.aligned." shape_and_types                      \
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])         \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), \
                 "r"(b[1]))

#define WGMMA(types)                                                \
  asm volatile(                                                     \
      "wgmma.fence.sync.aligned;\n"                                 \
      "wgmma.mma_async.sync.aligned.m64n8k32.f32." types            \
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1, 1, 1;\n"               \
      "wgmma.commit_group.sync.aligned;\n"                          \
      "wgmma.wait_group.sync.aligned 0;"                            \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor) \
      : "memory")

// Four warps, each with 16 rows. One instruction takes 32 bytes of K.
__global__ void Multiply(Data* data, Type type, int bytes) {
  __shared__ __align__(128) uint32_t tile[2][32];
  const int lane = threadIdx.x % 32;
  const int row = threadIdx.x / 32 * 16 + lane / 4;
  const int column = lane % 4 * 2;
  const int per_word = 4 / bytes;
  const uint64_t descriptor = (__cvta_generic_to_shared(tile) >> 4 & 0x3FFF) |
                              uint64_t{8} << 16 | uint64_t{16} << 32;
  float d[4];
  for (int i = 0; i < 4; ++i)
    d[i] = __uint_as_float(data->bias[column + i % 2]);
  for (int k = lane % 4 * per_word; k < kK; k += 8 * per_word) {
    uint32_t a[4];
    uint32_t b[2];
    for (int i = 0; i < 4; ++i) {
      a[i] = Word(&data->a[(row + i % 2 * 8) * kK + k + i / 2 * 4 * per_word],
                  1, bytes);
    }
    __syncthreads();
    for (int i = 0; i < 2; ++i) {
      b[i] = Word(&data->b[(k + i * 4 * per_word) * kN + lane / 4], kN, bytes);
      if (threadIdx.x < 32) tile[i][lane] = b[i];
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (type == kFloat16) MMA("m16n8k16.row.col.f32.f16.f16.f32");
    if (type == kBFloat16) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    if (type == kTf32) MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
    if (type == kE4M3) WGMMA("e4m3.e4m3");
    if (type == kE5M2) WGMMA("e5m2.e5m2");
  }
  for (int i = 0; i < 4; ++i) {
    data->d[(row + i / 2 * 8) * kN + column + i % 2] = __float_as_uint(d[i]);
  }
}

std::mt19937 random_bits(1);

bool OneIn(int n) { return random_bits() % n == 0; }

// A value of either sign whose biased exponent lies in [low, high].
uint32_t Draw(const Encoding& e, int low, int high, bool fraction = true) {
  const uint32_t exponent = low + random_bits() % (high - low + 1);
  const uint32_t bits = (random_bits() % 2 << e.exponent_bits | exponent)
                            << e.fraction_bits |
                        (fraction ? random_bits() % (1 << e.fraction_bits) : 0);
  return bits << (8 * e.bytes - 1 - e.exponent_bits - e.fraction_bits);
}

uint32_t Draw(const Encoding& e, const std::string& kind, bool is_bias) {
  const int top = (1 << e.exponent_bits) - 1;
  const int one = top / 2;
  const uint32_t zero = Draw(e, 0, 0, false);
  if (kind == "normal") return Draw(e, one - 4, one + 3);
  if (kind == "wide")
    return is_bias ? Draw(e, one - 20, one + 8) : Draw(e, 0, top - 1);
  if (kind == "special") {
    if (OneIn(is_bias ? 4 : 128)) return Draw(e, top, top, OneIn(3));
    return OneIn(8) ? zero : Draw(e, one - 2, one + 2);
  }
  if (kind == "huge")
    return is_bias ? Draw(e, top - 3, top - 1)
                   : Draw(e, one * 3 / 2 - 3, one * 3 / 2);
  if (kind == "underflow") {
    if (is_bias) return OneIn(2) ? zero : Draw(e, 0, 0);
    return OneIn(4) ? Draw(e, e.exponent_bits == 8 ? 46 : 0,
                           e.exponent_bits == 8 ? 56 : 0)
                    : zero;
  }
  return is_bias || !OneIn(8) ? zero : Draw(e, one, one, false);
}

void Save(const Data& data, const Encoding& e, const std::string& path) {
  std::string header;
  std::string body;
  const auto add = [&](const char* name, const Encoding& as,
                       const uint32_t* values, int rows, int columns) {
    const size_t begin = body.size();
    for (int i = 0; i < (rows == 0 ? 1 : rows) * columns; ++i) {
      body.append(reinterpret_cast<const char*>(values + i), as.bytes);
    }
    header += std::string(header.empty() ? "{\"" : ",\"") + name +
              "\":{\"dtype\":\"" + as.dtype + "\",\"shape\":[" +
              (rows == 0 ? "" : std::to_string(rows) + ",") +
              std::to_string(columns) + "],\"data_offsets\":[" +
              std::to_string(begin) + "," + std::to_string(body.size()) + "]}";
  };
  add("a", e, data.a, kM, kK);
  add("b", e, data.b, kK, kN);
  add("bias", kFloat32, data.bias, 0, kN);
  add("d", kFloat32, data.d, kM, kN);
  header += "}";
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  std::ofstream(path, std::ios::binary)
          .write(reinterpret_cast<const char*>(&length), 8)
      << header << body;
}

int main() {
  Data* data = nullptr;
  if (cudaMallocManaged(&data, sizeof(Data)) != cudaSuccess) return 1;
  for (const Encoding& e : kEncodings) {
    for (const std::string kind :
         {"normal", "wide", "special", "huge", "underflow", "zeros"}) {
      if (kind == "normal" && e.bytes > 1) continue;
      for (uint32_t& x : data->a) x = Draw(e, kind, false);
      for (uint32_t& x : data->b) x = Draw(e, kind, false);
      for (uint32_t& x : data->bias) x = Draw(kFloat32, kind, true);
      if (kind == "zeros") {
        // In the first output every term is -0.
        for (int k = 0; k < kK; ++k) {
          data->a[k] = 1U << (8 * e.bytes - 1);
          data->b[k * kN] = 0;
        }
        data->bias[0] = 1U << 31;
      }
      Multiply<<<1, 128>>>(data, e.type, e.bytes);
      if (const cudaError_t error = cudaDeviceSynchronize()) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
      }
      Save(*data, e, std::string(e.name) + "-edge_" + kind + ".safetensors");
    }
  }
}
