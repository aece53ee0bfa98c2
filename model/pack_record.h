// packing.json, which a pack by recipe leaves beside its ranks. It has all that
// the plan was made from, so a reader can make the same plan again and invert
// it.

#ifndef NPUREF_MODEL_PACK_RECORD_H_
#define NPUREF_MODEL_PACK_RECORD_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"
#include "npuref/model/pack_cast.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// The key in the metadata of each file of the pack, whose value is the checksum
// of the record's bytes. It ties the files to their record. In the record
// itself, the same key gives the version.
inline constexpr char kPackMarkKey[] = "npuref_packing";

// How the text of a record starts, in any version.
inline constexpr std::string_view kPackRecordOpening =
    "{\n  \"npuref_packing\":";

struct PackRecord {
  static absl::StatusOr<PackRecord> Parse(std::string_view text);

  std::string Text() const;

  // Into how many pieces the recipe cuts. Further ranks repeat the first ones.
  int64_t tp = 1;
  int64_t ranks = 1;
  // As LoadRecipe gives it.
  Json recipe;
  // The model's config.json, and the variables that were set.
  Json config = Json::object();
  Json set = Json::object();
  // As in PackOptions.
  std::vector<std::string> formats;
  std::vector<std::string> casts;
  PackCast cast;
  // The checkpoint's tensors, in its order.
  std::vector<ArrayInfo> tensors;
};

}  // namespace npuref

#endif  // NPUREF_MODEL_PACK_RECORD_H_
