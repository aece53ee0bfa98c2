// Which ranks or cases one of several processes takes on.

#ifndef NPUREF_BASE_SHARE_H_
#define NPUREF_BASE_SHARE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace npuref {

// The ranks that one process writes, where several write into one folder. By
// default, all.
struct Share {
  struct Range {
    int64_t size() const { return end - begin; }

    int64_t begin = 0;
    int64_t end = 0;
  };

  // Takes a rank, or "auto" for this process's part under mpirun, torchrun,
  // msrun or srun.
  static absl::StatusOr<Share> Parse(std::string_view text);
  static Share OfRank(int64_t rank) { return {rank, 0}; }

  // Out of so many ranks. Fails if the one rank asked for is not among them.
  absl::StatusOr<Range> Of(int64_t ranks) const;

  // Part `index` of `count` nearly equal runs or, for a count of 0, that rank.
  int64_t index = 0;
  int64_t count = 1;
};

}  // namespace npuref

#endif  // NPUREF_BASE_SHARE_H_
