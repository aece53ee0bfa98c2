// Reads the operator and the time from the name of a dump's file.

#ifndef NPUREF_GOLDEN_DUMPS_DUMP_NAME_H_
#define NPUREF_GOLDEN_DUMPS_DUMP_NAME_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace npuref {

// What the name of a dump, or of a .npy taken from one, says:
// TYPE.NAME.TASK.STREAM.TIME, perhaps with .input.N.npy or .output.N.npy.
// msprobe also puts the format before .npy, and MindSpore the format and the
// type.
struct DumpName {
  // Looks a shortened name up in the mapping.csv beside the file.
  static DumpName Of(const std::string& path);

  // Fails if the name is a number that could not be looked up.
  absl::Status CheckKnown(const std::string& path) const;

  std::string type;
  // The part after the type.
  std::string node;
  // TYPE.NAME, and the thread of a slice: what is the same from one run to the
  // next.
  std::string op;
  // Such as "output.0", for a .npy.
  std::string tensor;
  // 0 if it has none.
  uint64_t time = 0;
  bool shortened = false;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DUMPS_DUMP_NAME_H_
