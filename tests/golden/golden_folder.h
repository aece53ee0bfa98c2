// Writes a case's golden into a temporary folder, and reads its files for a
// test.

#ifndef NPUREF_TESTS_GOLDEN_GOLDEN_FOLDER_H_
#define NPUREF_TESTS_GOLDEN_GOLDEN_FOLDER_H_

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <string>

#include "npuref/golden/golden.h"
#include "npuref/golden/manifest.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/tests/support/tensors.h"

namespace npuref {

// The golden of a case text, in `folder`/out.
class WrittenGolden {
 public:
  explicit WrittenGolden(const std::string& text,
                         const GoldenOptions& options = {},
                         ThreadPool* pool = nullptr)
      : manifest((WriteGolden(folder.Write("case.json", text), folder / "out",
                              options, pool)
                      .value(),
                  Manifest::Read(folder / "out").value())) {}

  const GoldenFile& file(const std::string& name) const {
    const auto found =
        std::ranges::find(manifest.files, name,
                          [](const GoldenFile& f) { return f.name.File(); });
    if (found == manifest.files.end()) throw std::out_of_range(name);
    return *found;
  }

  TensorRef operator[](const std::string& name) const {
    return loaded_.emplace_back(manifest.Load(file(name)).value()).ref;
  }

  // Whether a subfolder's file holds the elements at its offset in the
  // top-level one.
  ::testing::AssertionResult IsSliceOfWhole(const std::string& name) const {
    const TensorRef whole = (*this)[name.substr(name.find('/') + 1)];
    const TensorRef part = (*this)[name];
    const Layout window =
        whole.layout.Slice(file(name).offset, part.layout.shape()).value();
    return SameBytes(part.bytes,
                     Tensor::Copy({window, whole.bytes}, part.layout)->bytes())
           << " in " << name;
  }

  Folder folder;
  Manifest manifest;

 private:
  mutable std::deque<SharedTensor> loaded_;
};

}  // namespace npuref

#endif  // NPUREF_TESTS_GOLDEN_GOLDEN_FOLDER_H_
