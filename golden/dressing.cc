#include "npuref/golden/dressing.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/json/json.h"

namespace npuref {
namespace {

// A compiler would choke on more.
constexpr int64_t kMaxHeaderBytes = 64 << 20;

constexpr char kHeaderStart[] =
    R"(/* Golden data, as the device stores it. Written by npuref. */
#pragma once

#ifdef __cplusplus
#define NPUREF_GOLDEN_ALIGN alignas(64)
#else
#define NPUREF_GOLDEN_ALIGN __attribute__((aligned(64), unused))
#endif
)";

}  // namespace

absl::StatusOr<Dressing::Tree> Dressing::ParseTree(std::string_view text) {
  constexpr std::string_view kNames[] = {"npuref", "samples", "header"};
  return text.empty() ? kOwn : ParseChoice<Tree>("tree", text, kNames);
}

Dressing::Dressing(const Case& spec, GoldenWriter& writer, Tree tree,
                   std::optional<Poison> poison)
    : spec_(spec), writer_(writer), tree_(tree), poison_(poison) {
  if (!spec.outputs.empty()) first_output_ = spec.outputs[0].name;
  writer.SetHook([this](GoldenName& name, const TensorRef& tensor) {
    return Dress(name, tensor);
  });
}

std::string Dressing::SampleStem(const GoldenName& name) const {
  if (name.IsResult())
    return name.name == first_output_ ? "golden" : "golden_" + name.name;
  const auto input =
      std::ranges::find(spec_.inputs, name.name, &CaseTensor::name);
  return absl::StrCat("x", input - spec_.inputs.begin() + 1, "_gm");
}

absl::Status Dressing::AddToHeader(const GoldenName& name,
                                   const TensorRef& tensor) {
  header_bytes_ += std::ssize(tensor.bytes);
  if (header_bytes_ > kMaxHeaderBytes)
    return Invalid(spec_.path, ": a C header holds up to ", kMaxHeaderBytes,
                   " bytes of tensors");
  std::string identifier(absl::StripSuffix(name.File(), ".bin"));
  std::ranges::replace_if(
      identifier, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  while (!identifiers_.insert(identifier).second) identifier += '_';
  std::string& text =
      headers_.try_emplace(name.folder, kHeaderStart).first->second;
  absl::StrAppend(&text, "\n/* ", tensor.layout.ToString(),
                  " */\nNPUREF_GOLDEN_ALIGN static const unsigned char ",
                  identifier, "[", std::max<size_t>(tensor.bytes.size(), 1),
                  "] = {");
  for (size_t i = 0; i < tensor.bytes.size(); ++i)
    absl::StrAppend(&text, i % 24 == 0 ? "\n" : "",
                    static_cast<int>(tensor.bytes[i]), ",");
  text += tensor.bytes.empty() ? "0};\n" : "\n};\n";
  return absl::OkStatus();
}

absl::StatusOr<SharedTensor> Dressing::Dress(GoldenName& name,
                                             const TensorRef& tensor) {
  SharedTensor result = {tensor};
  if (name.IsResult() && !first_output_) first_output_ = name.name;
  if (tree_ == kSamples) name.stem = SampleStem(name);
  if (poison_ && name.role == Role::kInput) {
    NPUREF_ASSIGN_OR_RETURN(std::optional<Tensor> poisoned,
                            poison_->InPadding(tensor));
    if (poisoned) result = SharedTensor::Of(*std::move(poisoned));
  }
  if (poison_ && name.role == Role::kOutput) {
    const GoldenName prefill_name = {name.name, Role::kPrefill, name.folder};
    NPUREF_ASSIGN_OR_RETURN(const Tensor prefill,
                            Poison::Prefill(tensor.layout));
    NPUREF_RETURN_IF_ERROR(writer_.AddAsItIs(prefill_name, prefill.ref()));
    if (tree_ == kHeader)
      NPUREF_RETURN_IF_ERROR(AddToHeader(prefill_name, prefill.ref()));
  }
  if (tree_ == kHeader) NPUREF_RETURN_IF_ERROR(AddToHeader(name, result.ref));
  return result;
}

absl::Status Dressing::Finish() {
  for (const auto& [folder, text] : headers_) {
    OutputFile file;
    NPUREF_RETURN_IF_ERROR(
        writer_.StartExtra(std::filesystem::path(folder) / "golden.h", file));
    NPUREF_RETURN_IF_ERROR(file.Write(AsBytes(text)));
    NPUREF_RETURN_IF_ERROR(file.Commit());
  }
  return absl::OkStatus();
}

}  // namespace npuref
