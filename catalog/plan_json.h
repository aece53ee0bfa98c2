// Plans as JSON, for manifests and for `npuref plan`.

#ifndef NPUREF_CATALOG_PLAN_JSON_H_
#define NPUREF_CATALOG_PLAN_JSON_H_

#include "npuref/layout/redistribution.h"
#include "npuref/ops/strategy_search.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

Json ToJson(const Slice& slice);
Json ToJson(const MatMulPlan& plan);
Json ToJson(const StrategyCost& cost);
// Bytes count elements of `type`.
Json ToJson(const Redistribution& redistribution, DataType type);

}  // namespace npuref

#endif  // NPUREF_CATALOG_PLAN_JSON_H_
