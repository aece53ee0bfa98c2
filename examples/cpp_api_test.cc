// The examples of docs/cpp.md, each with a test of what the page says of it.

#include <cstdint>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "npuref/npuref.h"
#include "npuref/testing/check_kernel.h"

namespace {

using npuref::DataType;
using npuref::Layout;
using npuref::Tensor;
using npuref::TensorRef;
using ::testing::HasSubstr;

absl::StatusOr<Tensor> PackWeight(std::span<const float> values, int64_t rows,
                                  int64_t columns) {
  NPUREF_ASSIGN_OR_RETURN(const Layout plain,
                          Layout::Make(DataType::kFloat32, {rows, columns}));
  NPUREF_ASSIGN_OR_RETURN(const Layout tiled,
                          Layout::Make(DataType::kFloat16, {rows, columns},
                                       {.format = "FRACTAL_NZ"}));
  return Tensor::Copy({.layout = plain, .bytes = std::as_bytes(values)}, tiled);
}

absl::Status PackImage(std::span<const float> image,
                       npuref::MutableBytes device_buffer) {
  const npuref::Conversion conversion = {
      .from = "NCHW", .to = "NC1HWC0", .cast = DataType::kFloat16};
  NPUREF_ASSIGN_OR_RETURN(
      const auto layouts,
      conversion.Resolve(DataType::kFloat32, {1, 3, 32, 32}));
  NPUREF_ASSIGN_OR_RETURN(const auto plan,
                          npuref::Plan::Make(layouts.src, layouts.dst));
  return plan.Run(std::as_bytes(image), device_buffer);
}

absl::StatusOr<Tensor> LinearAsOnH100(const TensorRef& x, const TensorRef& w) {
  npuref::ThreadPool pool;
  return npuref::MatMul(x, w, {.transpose_b = true, .unit = "h100"}, &pool);
}

// Gives the int8 values, and the scale of each row.
absl::StatusOr<std::vector<Tensor>> Quantise(const TensorRef& x) {
  return npuref::CallOperator("DynamicQuant", {{"x", x}},
                              R"({"dst_type": "int8"})");
}

absl::Status JudgeLinear(const TensorRef& x, const TensorRef& w,
                         const TensorRef& from_device) {
  const auto product =
      npuref::Computation::OfMatMul(x, w, {.transpose_b = true});
  NPUREF_ASSIGN_OR_RETURN(const npuref::Comparison result,
                          npuref::CompareComputed(product, from_device));
  if (result.passed) return absl::OkStatus();
  return absl::InternalError(npuref::TextReport({&result, 1}));
}

absl::StatusOr<bool> PassesCase(const std::string& case_file,
                                const std::string& golden,
                                const std::string& device_folder) {
  NPUREF_RETURN_IF_ERROR(npuref::WriteGolden(case_file, golden).status());
  NPUREF_ASSIGN_OR_RETURN(const std::vector<npuref::Comparison> results,
                          npuref::CompareFolders(golden, device_folder));
  return npuref::AllPassed(results);
}

absl::Status CopyWeight(const std::string& model, const std::string& out) {
  NPUREF_ASSIGN_OR_RETURN(const npuref::Array array,
                          npuref::ReadArray(model + ":fc.weight"));
  NPUREF_ASSIGN_OR_RETURN(const TensorRef weight, TensorRef::Of(array.view));
  return npuref::WriteArray(out, weight.stored());
}

constexpr char kCase[] = R"({
  "op": "MatMul",
  "inputs": [{"name": "a", "dtype": "float32", "shape": [8, 8]},
             {"name": "b", "dtype": "float32", "shape": [8, 8]}],
  "outputs": [{"name": "y"}]})";

// Its bug is that it stops after 32 k.
void MyGemm(const float* a, const float* b, float* y, int64_t m, int64_t k,
            int64_t n) {
  for (int64_t i = 0; i < m * n; ++i) {
    y[i] = 0;
    for (int64_t j = 0; j < k && j < 32; ++j)
      y[i] += a[i / n * k + j] * b[j * n + i % n];
  }
}

absl::StatusOr<npuref::KernelReport> SearchMyGemm() {
  return npuref::CheckKernel(kCase, [](npuref::KernelCall& call) {
    MyGemm(reinterpret_cast<const float*>(call.inputs[0].bytes.data()),
           reinterpret_cast<const float*>(call.inputs[1].bytes.data()),
           reinterpret_cast<float*>(call.outputs[0].bytes().data()),
           call.sizes.at("m"), call.sizes.at("k"), call.sizes.at("n"));
    return absl::OkStatus();
  });
}

Tensor Weight() { return PackWeight({{1, 2, 3, 4, 5, 6}}, 2, 3).value(); }

template <typename T>
std::vector<T> ValuesOf(const Tensor& tensor) {
  const auto* first = reinterpret_cast<const T*>(tensor.bytes().data());
  return {first, first + tensor.bytes().size() / sizeof(T)};
}

TEST(CppApiTest, StoresTensors) {
  EXPECT_EQ(Weight().layout().ToString(),
            "float16 [2, 3] as FRACTAL_NZ [1, 1, 16, 16]");
  EXPECT_FALSE(PackWeight({{1, 2, 3}}, 2, 3).ok());

  const std::vector<float> image(3072, 1);
  std::vector<uint16_t> buffer(16384, 0xFFFF);
  ASSERT_TRUE(PackImage(image, std::as_writable_bytes(std::span(buffer))).ok());
  EXPECT_EQ(buffer[2], 0x3C00);
  EXPECT_EQ(buffer[3], 0);
}

TEST(CppApiTest, ComputesAndJudges) {
  const Tensor w = Weight();
  const Tensor y = LinearAsOnH100(w.ref(), w.ref()).value();
  EXPECT_EQ(ValuesOf<float>(y), (std::vector<float>{14, 32, 32, 77}));
  EXPECT_TRUE(JudgeLinear(w.ref(), w.ref(), y.ref()).ok());

  const std::vector<float> wrong = {14, 32, 32, 78};
  const TensorRef device = {y.layout(), std::as_bytes(std::span(wrong))};
  EXPECT_THAT(JudgeLinear(w.ref(), w.ref(), device).message(),
              HasSubstr("1 of 4 elements"));

  const Tensor plain = npuref::ToPlain(w.ref(), DataType::kFloat16).value();
  EXPECT_EQ(ValuesOf<int8_t>(Quantise(plain.ref()).value()[0]).back(), 127);
}

TEST(CppApiTest, WorksOnFiles) {
  const std::string folder = testing::TempDir();
  std::ofstream(folder + "case.json") << kCase;
  EXPECT_TRUE(PassesCase(folder + "case.json", folder + "golden",
                         folder + "golden/output")
                  .value());

  const Tensor w = Weight();
  const std::string model = folder + "model.safetensors";
  ASSERT_TRUE(npuref::WriteArray(model + ":fc.weight", w.ref().stored()).ok());
  ASSERT_TRUE(CopyWeight(model, folder + "w.npy").ok());
  EXPECT_EQ(npuref::ReadArray(folder + "w.npy")->view.shape,
            w.layout().storage_shape());
}

TEST(CppApiTest, FindsTheSmallestFailingShape) {
  const npuref::KernelReport report = SearchMyGemm().value();
  EXPECT_FALSE(report.passed);
  EXPECT_EQ(report.sizes.at("k"), 33);
  EXPECT_THAT(report.text, HasSubstr("k-tail"));
}

}  // namespace
