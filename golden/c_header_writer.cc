#include "npuref/golden/c_header_writer.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>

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

absl::Status CHeaderWriter::Add(const GoldenName& name,
                                const TensorRef& tensor) {
  tensor_bytes_ += std::ssize(tensor.bytes);
  if (tensor_bytes_ > kMaxHeaderBytes)
    return Invalid("a C header holds up to ", kMaxHeaderBytes,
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

absl::Status CHeaderWriter::WriteTo(GoldenWriter& writer) const {
  for (const auto& [folder, text] : headers_) {
    OutputFile file;
    NPUREF_RETURN_IF_ERROR(
        writer.StartExtra(std::filesystem::path(folder) / "golden.h", file));
    NPUREF_RETURN_IF_ERROR(file.Write(AsBytes(text)));
    NPUREF_RETURN_IF_ERROR(file.Commit());
  }
  return absl::OkStatus();
}

}  // namespace npuref
