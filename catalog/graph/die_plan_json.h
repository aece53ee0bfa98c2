// A graph's cut over dies as JSON, for manifests and for `npuref plan dies`.

#ifndef NPUREF_CATALOG_GRAPH_DIE_PLAN_JSON_H_
#define NPUREF_CATALOG_GRAPH_DIE_PLAN_JSON_H_

#include "npuref/catalog/graph/die_plan.h"
#include "npuref/param/graph.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

Json ToJson(const Graph& graph, const DiePlan& plan);

}  // namespace npuref

#endif  // NPUREF_CATALOG_GRAPH_DIE_PLAN_JSON_H_
