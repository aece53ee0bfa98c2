// A storage format and its options, as users name them.

#ifndef NPUREF_LAYOUT_STORAGE_H_
#define NPUREF_LAYOUT_STORAGE_H_

#include <cstdint>
#include <optional>
#include <string>

namespace npuref {

// Each applies to some formats only, and is an error on the others. See
// docs/formats.md.
struct FormatOptions {
  // The channel block, a power of two. By default max(16, 256 / bits).
  std::optional<int64_t> c0;
  // The rows of a FRACTAL_ZZ tile. By default C0.
  std::optional<int64_t> h0;
  // Convolution groups, for FRACTAL_Z and FRACTAL_Z_3D.
  std::optional<int64_t> groups;
  // For the recurrent formats.
  std::optional<int64_t> input_size;
  std::optional<int64_t> hidden_size;
  // The axes that a shape shorter than its origin format has, such as "NC".
  std::string reshape_type;

  bool operator==(const FormatOptions&) const = default;
};

// How a tensor is stored.
struct Storage {
  // A name ("FRACTAL_NZ"), a GraphEngine format integer, a oneDNN tag
  // ("nChw16c") or a formula ("N, C/16, H, W, C%16").
  std::string format = "ND";
  // The plain format that orders the logical shape. If empty, `format` itself
  // if that is plain, else ND.
  std::string origin;
  FormatOptions options;

  bool operator==(const Storage&) const = default;
};

}  // namespace npuref

#endif  // NPUREF_LAYOUT_STORAGE_H_
