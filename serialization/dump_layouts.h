// Completes what a dump says of its tensors' layouts. It has no C0, and for an
// input no origin format, so those are found from the stored shapes.

#ifndef NPUREF_SERIALIZATION_DUMP_LAYOUTS_H_
#define NPUREF_SERIALIZATION_DUMP_LAYOUTS_H_

#include <span>

#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/tensor_file.h"

namespace npuref {

// `notes` has one entry for each of `arrays`, of which the inputs come first.
void FitDumpedLayouts(std::span<const ArrayInfo> arrays,
                      std::span<TensorNotes> notes);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_DUMP_LAYOUTS_H_
