// Reads a .npr file from standard input, and writes its tensor "image" as the
// device wants it. All memory is static. plan.h was made ahead of time: see
// docs/embedded.md.

#include <unistd.h>

#include <cstddef>
#include <cstring>

#include "npuref/embedded/frozen_plan.h"
#include "npuref/serialization/npr_reader.h"
#include "plan.h"

namespace {

std::byte file[1 << 16];
std::byte packed[kPlanDstBytes];
npuref::StepScratch scratch;

const char* Repack() {
  size_t size = 0;
  for (ssize_t got = 0;
       (got = read(STDIN_FILENO, file + size, sizeof(file) - size)) > 0;)
    size += got;
  npuref::NprReader reader({file, size});
  npuref::NprTensor image;
  if (!reader.Find("image", image))
    return reader.error() != nullptr ? reader.error() : "the file has no image";
  if (!image.Intact()) return "the image is damaged";
  if (image.stored.type != npuref::DataType::kFloat32)
    return "the image is not float32";
  if (const char* error =
          npuref::RunFrozenPlan(kPlan, image.stored.bytes(), packed, scratch))
    return error;
  return write(STDOUT_FILENO, packed, sizeof(packed)) == sizeof(packed)
             ? nullptr
             : "cannot write";
}

}  // namespace

int main() {
  const char* error = Repack();
  if (error == nullptr) return 0;
  static_cast<void>(write(STDERR_FILENO, error, std::strlen(error)) +
                    write(STDERR_FILENO, "\n", 1));
  return 2;
}
