// Cuts one graph over the dies of a chip, by the rules of GraphEngine's MDS
// pass. See docs/graphs.md.

#ifndef NPUREF_CATALOG_GRAPH_DIE_PLAN_H_
#define NPUREF_CATALOG_GRAPH_DIE_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/catalog/operator.h"
#include "npuref/layout/sharding.h"
#include "npuref/param/graph.h"

namespace npuref {

enum class CutType : uint8_t {
  kNoCut,
  kCutN,
  kCutH,
  kDynamicCutN,
  kDynamicCutH,
  kDynamicCutAll
};

std::string_view Name(CutType type);

// The stored axis of N or H in a format, or -1.
int CutAxis(std::string_view format, CutType type);

// The first inputs' shapes decide it.
CutType ChooseCutType(const Graph& graph, int64_t dies);

struct DiePlan {
  static constexpr int64_t kMaxDies = 64;

  // What happens on an edge.
  struct Step {
    enum Kind : uint8_t { kSlice, kGather, kHalo, kReduce };
    Kind kind;
    std::string name;
    int producer;
    // -1 for the graph's output.
    int consumer;
    // What each die then has.
    std::vector<Slice> slices;
  };

  struct Edge {
    // What each die needs of the producer's value.
    std::vector<Slice> slices;
    // The dies' values are averaged first.
    bool reduce = false;
  };

  struct PlannedNode {
    // For an operator's node, these say what kind of work it is.
    std::optional<ElementStep> Step() const {
      return problem ? problem->step() : std::nullopt;
    }
    bool IsProduct() const { return problem && problem->product(); }
    std::optional<ConvGeometry> Window() const {
      const bool can_be_cut =
          IsProduct() && op->spread == Operator::Spread::kOverDies;
      return can_be_cut ? problem->product()->window : std::nullopt;
    }
    // Whether it is an HcomAllReduce.
    bool MaySumOverDies() const {
      return Step() && Step()->kind == ElementStep::kSumOverDies;
    }
    // Whether the dies' values of an input are added up first.
    bool SumsOverDies() const {
      return fission || std::ranges::any_of(edges, &Edge::reduce);
    }

    // Of the whole value.
    Layout layout;
    // Both are null unless it is an operator's node.
    const Operator* op = nullptr;
    std::shared_ptr<const Problem> problem;
    bool cut = false;
    // What each die computes.
    std::vector<Slice> slices;
    std::vector<Edge> edges;
    // For a convolution cut on H: the padding rows above and below that each
    // die keeps.
    std::vector<std::pair<int64_t, int64_t>> pads;
    // An HcomAllReduce that also sums over the dies.
    bool fission = false;
  };

  // `graph` is sorted, and its inputs and parameters have types and shapes.
  // With an unknown extent only the cut type is chosen, and `nodes` stays
  // empty.
  static absl::StatusOr<DiePlan> Make(const Graph& graph, int64_t dies);

  int64_t dies = 1;
  CutType cut_type = CutType::kNoCut;
  // As Graph::nodes.
  std::vector<PlannedNode> nodes;
  std::vector<Step> steps;
};

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_DIE_PLAN_H_
