#include <utility>

#include "npuref/layout/format.h"

namespace npuref {
namespace {

using enum Family;

// In the grouped formulas a group has O outputs, and E groups share one
// block-diagonal filter. In the recurrent ones I and HS are the input and
// hidden sizes.
constexpr FormatEntry kTable[] = {
    {"ND", 2, kPlain, "..., C", "NC CN NCL"},
    {"NCHW", 0, kPlain, "N, C, H, W"},
    {"NHWC", 1, kPlain, "N, H, W, C"},
    {"HWCN", 16, kPlain, "H, W, C, N"},
    {"CHWN", 14, kPlain, "C, H, W, N"},
    {"NCDHW", 30, kPlain, "N, C, D, H, W"},
    {"NDHWC", 27, kPlain, "N, D, H, W, C"},
    {"DHWCN", 31, kPlain, "D, H, W, C, N"},
    {"DHWNC", 36, kPlain, "D, H, W, N, C"},

    {"FRACTAL_NZ", 29, kMatrix, "..., C/C0, R/16, R%16, C%C0", "NZ FracNZ"},
    {"FRACTAL_NZ_C0_2", 52, kMatrix, "..., C/2, R/16, R%16, C%2", "", 2},
    {"FRACTAL_NZ_C0_4", 53, kMatrix, "..., C/4, R/16, R%16, C%4", "", 4},
    {"FRACTAL_NZ_C0_8", 54, kMatrix, "..., C/8, R/16, R%16, C%8", "", 8},
    {"FRACTAL_NZ_C0_16", 50, kMatrix, "..., C/16, R/16, R%16, C%16", "", 16},
    {"FRACTAL_NZ_C0_32", 51, kMatrix, "..., C/32, R/16, R%16, C%32", "", 32},
    {"FRACTAL_ZZ", 28, kMatrix, "..., R/H0, C/C0, R%H0, C%C0", "ZZ FracZZ"},
    {"FRACTAL_ZN", -1, kMatrix, "..., R/C0, C/16, C%16, R%C0", "ZN FracZN"},

    {"NC1HWC0", 3, kFeatureMap, "N, C/C0, H, W, C%C0", "5HD"},
    {"NC1HWC0_C04", 12, kFeatureMap, "N, C/4, H, W, C%4", "", 4},
    {"NDC1HWC0", 32, kFeatureMap, "N, D, C/C0, H, W, C%C0", "6HD"},

    {"FRACTAL_Z", 4, kFilter, "C/C0 H W, N/16, N%16, C%C0", "FZ FracZ", 0,
     "N/O/E (N/O%E C)/C0 H W, (N/O%E N%O)/16, (N/O%E N%O)%16, (N/O%E C)%C0"},
    {"FRACTAL_Z_C04", 13, kFilter, "(H W C%4)/C0, N/16, N%16, (H W C%4)%C0"},
    {"FRACTAL_Z_3D", 33, kFilter, "D C/C0 H W, N/16, N%16, C%C0", "FracZ3D", 0,
     "N/O/E D (N/O%E C)/C0 H W, (N/O%E N%O)/16, (N/O%E N%O)%16, (N/O%E C)%C0"},
    {"FRACTAL_Z_3D_TRANSPOSE", 37, kFilter, "D N/C0 H W, C/16, C%16, N%C0"},
    {"C1HWNCoC0", 25, kFilter, "C/C0, H, W, N, C%C0, C%C0"},

    {"FRACTAL_ZN_RNN", 44, kRecurrent,
     "..., R|I/16, C/HS C%HS/16, C%HS%16, R|I%16", "", 16},
    {"FRACTAL_ZN_LSTM", 38, kRecurrent, "C|I/16, N/HS N%HS/16, N%HS%16, C|I%16",
     "", 16},
    {"ND_RNN_BIAS", 43, kRecurrent, "..., C/HS C%HS/C0 C%HS%C0"},
};

constexpr std::pair<int, std::string_view> kOtherFormatNumbers[] = {
    {34, "CN"},
    {35, "NC"},
    {39, "FRACTAL_Z_G"},
    {47, "NCL"},
    {48, "FRACTAL_Z_WINO"},
    {49, "C1HWC0"}};

}  // namespace

std::span<const FormatEntry> FormatTable() { return kTable; }

std::string_view NameOfFormatNumber(int64_t number) {
  for (const FormatEntry& entry : kTable) {
    if (entry.number == number && number >= 0) return entry.name;
  }
  for (const auto& [other, name] : kOtherFormatNumbers) {
    if (other == number) return name;
  }
  return "";
}

std::string_view Name(Family family) {
  constexpr std::string_view kNames[] = {"plain",  "matrix",    "feature map",
                                         "filter", "recurrent", "custom"};
  return kNames[static_cast<int>(family)];
}

}  // namespace npuref
