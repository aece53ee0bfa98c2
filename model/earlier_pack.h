// Finds the files that an earlier pack wrote into a folder, which are the only
// ones that a new pack may replace or delete.

#ifndef NPUREF_MODEL_EARLIER_PACK_H_
#define NPUREF_MODEL_EARLIER_PACK_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "npuref/base/share.h"
#include "npuref/model/model.h"
#include "npuref/serialization/io/output_folder.h"

namespace npuref {

struct NewPack {
  const Model& source;
  std::string_view kind;
  int64_t ranks;
  // Those that this process writes.
  Share::Range written;
};

// Tells the folder what the new pack takes over. Fails if that would destroy a
// part of its own source. Run it under the folder's lock.
absl::Status TakeOverEarlierPack(const NewPack& pack, OutputFolder& folder);

}  // namespace npuref

#endif  // NPUREF_MODEL_EARLIER_PACK_H_
