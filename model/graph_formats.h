// The storage formats that a graph's file chooses for a model's parameters.

#ifndef NPUREF_MODEL_GRAPH_FORMATS_H_
#define NPUREF_MODEL_GRAPH_FORMATS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/progress.h"
#include "npuref/param/format_selection.h"
#include "npuref/param/graph.h"

namespace npuref {

// A graph's file, and the formats that its parameters get.
struct GraphFormats {
  // `tables` are files that extend the table of formats.
  static absl::StatusOr<GraphFormats> Load(
      const std::string& path, const std::vector<std::string>& tables,
      Warnings& warnings);

  std::shared_ptr<const Graph> graph;
  std::vector<FormatChoice> choices;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_GRAPH_FORMATS_H_
