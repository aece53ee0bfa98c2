// A golden folder: raw files, and manifest.json, which describes them. The
// format is in docs/golden.md.

#ifndef NPUREF_GOLDEN_MANIFEST_H_
#define NPUREF_GOLDEN_MANIFEST_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <functional>
#include <string_view>
#include <utility>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "npuref/base/shape.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/tensor.h"
#include "npuref/serialization/io/output_file.h"
#include "npuref/serialization/io/output_folder.h"
#include "npuref/serialization/json/json.h"
#include "npuref/serialization/stored_tensor.h"

namespace npuref {

enum class Role : uint8_t { kInput, kOutput, kPartial, kPrefill };

// Which tensor a file holds.
struct GoldenName {
  // Such as "rank_3/output/y.partial.bin".
  std::string File() const;
  bool IsResult() const {
    return role == Role::kOutput || role == Role::kPartial;
  }

  std::string name;
  Role role = Role::kInput;
  // Such as "rank_3", or empty for a whole tensor.
  std::string folder;
  // What the file is called, if that is not `name`.
  std::string stem;
};

struct GoldenFile {
  GoldenName name;
  Layout layout;
  // Of a slice within the whole tensor.
  Shape offset;
  // Empty for an output that only a device can give.
  std::string checksum;
};

bool IsGoldenFolder(const std::string& path);

struct Manifest {
  static absl::StatusOr<Manifest> Read(const std::string& folder);

  // Null if there is no such file.
  const GoldenFile* Find(std::string_view name, Role role,
                         std::string_view subfolder = "") const;

  // The same tensor's files in the subfolders.
  std::vector<const GoldenFile*> PartsOf(const GoldenName& name) const;

  // By a name such as "y" or "rank_3/y". An empty one will do for the only
  // whole tensor of its role.
  absl::StatusOr<const GoldenFile*> Named(const std::string& name,
                                          Role role) const;

  // Maps a file. The second also checks it against its checksum.
  absl::StatusOr<SharedTensor> Map(const GoldenFile& file) const;
  absl::StatusOr<SharedTensor> Load(const GoldenFile& file) const;

  std::string folder;
  JsonField root;
  std::vector<GoldenFile> files;
  // Their places, by role, name and subfolder.
  std::map<std::tuple<Role, std::string, std::string>, size_t> places;
};

// Adds one golden to an output folder, which must outlive it.
class GoldenWriter {
 public:
  // `subfolder` is that of a suite's case.
  explicit GoldenWriter(OutputFolder& folder, std::string subfolder = "");
  ~GoldenWriter();

  // Sees each tensor before it is added, and may add files of its own. It
  // returns the tensor to add in its place.
  using Hook = std::function<absl::StatusOr<SharedTensor>(
      GoldenName& name, const TensorRef& tensor)>;
  void SetHook(Hook hook) { hook_ = std::move(hook); }

  // What the manifest says besides the files.
  Json& header() { return *header_; }

  // `tensor` is stored as it is. `offset` is for a slice.
  absl::Status Add(const GoldenName& name, const TensorRef& tensor,
                   const Shape& offset = {});
  // The same without the hook.
  absl::Status AddAsItIs(const GoldenName& name, const TensorRef& tensor,
                         const Shape& offset = {});
  // Starts a file that is no tensor of the golden, such as a C header.
  absl::Status StartExtra(const std::string& name, OutputFile& file);
  // Lists a file without writing it.
  void Announce(const GoldenName& name, const Layout& layout);

  const std::vector<GoldenFile>& files() const { return files_; }

  // Adds the manifest. The files of an earlier golden there are replaced or
  // deleted, unless `extend` is set and its "stamp" is the same. Other
  // processes may extend it too, so that needs the folder's lock.
  absl::Status Finish(bool extend = false);

 private:
  std::string NameInFolder(const std::string& name) const;
  absl::Status TakeOver(const Manifest& old, bool extend);

  OutputFolder& folder_;
  const std::string subfolder_;
  std::unique_ptr<Json> header_;
  std::vector<GoldenFile> files_;
  std::vector<std::string> extras_;
  Hook hook_;
};

}  // namespace npuref

#endif  // NPUREF_GOLDEN_MANIFEST_H_
