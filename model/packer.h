// Carries out a plan: writes each rank's file, tensor by tensor, and commits
// them together.

#ifndef NPUREF_MODEL_PACKER_H_
#define NPUREF_MODEL_PACKER_H_

#include <string>

#include "absl/status/status.h"
#include "npuref/base/thread_pool.h"
#include "npuref/model/model.h"
#include "npuref/model/pack.h"
#include "npuref/model/pack_plan.h"

namespace npuref {

// Of the options it takes the kind, which must not be empty, the share, `crc`
// and the progress. It fills in the report, and adds to its warnings.
absl::Status WritePack(const Model& model, const PackPlan& plan,
                       const PackOptions& options, const std::string& folder,
                       ThreadPool* pool, ModelReport& report);

}  // namespace npuref

#endif  // NPUREF_MODEL_PACKER_H_
