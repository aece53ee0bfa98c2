#include "npuref/base/share.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "npuref/base/status.h"
#include "npuref/base/text.h"

namespace npuref {

absl::StatusOr<Share> Share::Parse(std::string_view text) {
  if (text != "auto") {
    NPUREF_ASSIGN_OR_RETURN(const int64_t rank, ParseInteger(text));
    return OfRank(rank);
  }
  // Those of mpirun, torchrun, msrun and srun. Any other launcher may run
  // inside a Slurm job, which sets its own too, so Slurm's come last.
  constexpr std::pair<const char*, const char*> kVariables[] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"RANK", "WORLD_SIZE"},
      {"RANK_ID", "RANK_SIZE"},
      {"SLURM_PROCID", "SLURM_NTASKS"}};
  for (const auto& [index_name, count_name] : kVariables) {
    const char* index = std::getenv(index_name);
    const char* count = std::getenv(count_name);
    if (index == nullptr || count == nullptr) continue;
    Share share;
    if (absl::SimpleAtoi(index, &share.index) &&
        absl::SimpleAtoi(count, &share.count) && share.count > 0)
      return share;
    return Invalid(index_name, " is ", Quoted(index), " and ", count_name,
                   " is ", Quoted(count),
                   ", which is no place among processes");
  }
  return Invalid(
      "auto needs mpirun or srun, or else torchrun or msrun: none of "
      "OMPI_COMM_WORLD_RANK, PMI_RANK, RANK, RANK_ID and SLURM_PROCID is set "
      "with its count");
}

absl::StatusOr<Share::Range> Share::Of(int64_t ranks) const {
  if (count == 0 && ranks == 0)
    return Invalid("there is no rank ", index, ": it is not cut over ranks");
  if (index < 0 || index >= (count == 0 ? ranks : count)) {
    return Invalid("there is no ", count == 0 ? "rank " : "process ", index,
                   " among its ", count == 0 ? ranks : count);
  }
  if (count == 0) return Range{index, index + 1};
  const auto start = [&](int64_t part) {
    return part * (ranks / count) + std::min(part, ranks % count);
  };
  return Range{start(index), start(index + 1)};
}

}  // namespace npuref
