// A golden folder: raw files, and manifest.json, which describes them. The
// format is in docs/golden.md.

#ifndef NPUREF_GOLDEN_MANIFEST_H_
#define NPUREF_GOLDEN_MANIFEST_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/json.h"
#include "npuref/serialization/output_file.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

enum class Role : uint8_t { kInput, kOutput, kPartial };

// Which tensor a file holds.
struct GoldenName {
  // Such as "rank_3/output/y.partial.bin".
  std::string File() const;
  // A device's file of that name in `root`, with or without "output/", if there
  // is one.
  std::optional<std::string> FindIn(const std::string& root) const;

  std::string name;
  Role role = Role::kInput;
  // Such as "rank_3", or empty for a whole tensor.
  std::string folder;
};

struct GoldenFile {
  GoldenName name;
  Layout layout;
  // Of a slice within the whole tensor.
  Shape offset;
  // Empty for an output that only a device can give.
  std::string checksum;
};

// Fails unless `name` is safe as a file's name: 1 to 200 bytes, without slashes
// or control characters, and not starting with a dot.
absl::Status CheckTensorName(const std::string& name);

bool IsGoldenFolder(const std::string& path);

struct Manifest {
  static absl::StatusOr<Manifest> Read(const std::string& folder);

  // Maps a file, and checks it against its checksum.
  absl::StatusOr<SharedTensor> Load(const GoldenFile& file) const;

  std::string folder;
  JsonField root;
  std::vector<GoldenFile> files;
};

// Writes a golden folder, whole or not at all.
class GoldenWriter {
 public:
  GoldenWriter();
  ~GoldenWriter();

  absl::Status Open(const std::string& folder);

  // What the manifest says besides the files.
  Json& header() { return *header_; }

  // `tensor` is stored as it is. `offset` is for a slice.
  absl::Status Add(const GoldenName& name, const TensorRef& tensor,
                   const Shape& offset = {});
  // Lists a file without writing it.
  void Announce(const GoldenName& name, const Layout& layout);

  // Returns the names of the new files. Those of an earlier golden in the
  // folder are replaced or deleted, unless `extend` is set and its "case_xxh3"
  // is the same.
  absl::StatusOr<std::vector<std::string>> Commit(bool extend = false);

 private:
  std::string path_;
  OutputFolder folder_;
  std::unique_ptr<Json> header_;
  std::vector<GoldenFile> files_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_MANIFEST_H_
