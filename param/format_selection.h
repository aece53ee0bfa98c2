// Chooses the storage format of each parameter of a graph, by MindSpore's
// rules. See docs/models.md.

#ifndef NPUREF_PARAM_FORMAT_SELECTION_H_
#define NPUREF_PARAM_FORMAT_SELECTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/param/graph.h"

namespace npuref {

// The format that an operator wants for one of its inputs.
struct FormatWish {
  std::string op;
  int64_t input = 0;
  // Empty for the format of the parameter that is input 0.
  std::string format;
  // Conditions: the rank of the parameter, and of the operator's input 0.
  std::optional<int64_t> rank;
  std::optional<int64_t> first_input_rank;
};

struct FormatChoice {
  enum Rule : uint8_t { kOff, kExplicit, kAlreadySet, kTable, kDefault };

  // GraphEngine's integer, with the groups as the sub-format.
  std::optional<int64_t> Number() const;

  std::string parameter;
  Rule rule = kDefault;
  std::string format;
  // Whether the device is given that format, rather than the host's bytes.
  bool on_device = false;
  int64_t groups = 0;
  // For kTable, the node whose wish won.
  std::string user;
};

std::string_view Name(FormatChoice::Rule rule);

// `more` extends MindSpore's table, and replaces its wishes for the same
// inputs. Warns where users disagree. Fails on an unknown format, and on a
// missing shape that a condition asks for.
absl::StatusOr<std::vector<FormatChoice>> ChooseFormats(
    const Graph& graph, const std::vector<FormatWish>& more,
    Warnings& warnings);

}  // namespace npuref

#endif  // NPUREF_PARAM_FORMAT_SELECTION_H_
