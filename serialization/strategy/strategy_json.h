// Strategy checkpoints in their JSON form. See docs/models.md.

#ifndef NPUREF_SERIALIZATION_STRATEGY_STRATEGY_JSON_H_
#define NPUREF_SERIALIZATION_STRATEGY_STRATEGY_JSON_H_

#include "npuref/param/param_layout.h"
#include "npuref/param/strategy_checkpoint.h"
#include "npuref/serialization/json/json.h"

namespace npuref {

// Errors go to the field's document.
StrategyCheckpoint ReadStrategyJson(const JsonField& root);

Json ToJson(const ParamLayout& layout);
// Of two operators with one name, it has the last.
Json ToJson(const StrategyCheckpoint& strategy);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_STRATEGY_STRATEGY_JSON_H_
