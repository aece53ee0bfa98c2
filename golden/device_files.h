// Finds and reads a device's own files for the results of a golden folder.

#ifndef NPUREF_GOLDEN_DEVICE_FILES_H_
#define NPUREF_GOLDEN_DEVICE_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/base/thread_pool.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/manifest.h"
#include "npuref/verdict/comparison.h"

namespace npuref {

// What a device calls its file. In the tree of the Ascend C samples, the
// counterpart of golden.bin is output.bin.
std::string DeviceFileName(const GoldenName& name);

// The path of the device's file in `root`, with or without "output/", if there
// is one. A golden.bin is never the device's. Fails if two files could be it,
// and they differ.
absl::StatusOr<std::optional<std::string>> FindDeviceFile(
    const GoldenName& name, const std::string& root);

// The names of the rank_R and die_D folders in `root` of which the golden has
// no result.
absl::StatusOr<std::vector<std::string>> FoldersWithoutGolden(
    const Manifest& manifest, const std::string& root);

// CompareOutput on a tensor file. A .bin has the output as it is stored. Any
// other file is read as it describes itself, and fails if that cannot be the
// output.
absl::StatusOr<Comparison> CompareOutputFile(const std::string& golden,
                                             const std::string& output,
                                             const std::string& path,
                                             const CompareOptions& options,
                                             ThreadPool* pool);

}  // namespace npuref

#endif  // NPUREF_GOLDEN_DEVICE_FILES_H_
