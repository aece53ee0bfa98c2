// The messages of a .npr's pool, written and read. See docs/npr.md. Malformed
// ones set the message's damage flag.

#ifndef NPUREF_SERIALIZATION_NPR_NOTES_H_
#define NPUREF_SERIALIZATION_NPR_NOTES_H_

#include <string>

#include "absl/status/statusor.h"
#include "npuref/layout/storage.h"
#include "npuref/param/param_info.h"
#include "npuref/param/param_layout.h"
#include "npuref/serialization/wire.h"
#include "npuref/serialization/wire_writer.h"

namespace npuref {

WireWriter EncodeStorage(const Storage& storage);
Storage DecodeStorage(const WireMessage& message);

// Without the tensor's shape, so that tensors can share it.
WireWriter EncodeLayout(const ParamLayout& layout);
ParamLayout DecodeLayout(const WireMessage& message);

WireWriter EncodeInfo(const ParamInfo& info);
absl::StatusOr<ParamInfo> DecodeInfo(std::string name,
                                     const WireMessage& message);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_NPR_NOTES_H_
