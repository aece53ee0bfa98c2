// Reading a mapped file past its end raises SIGBUS, and another program may
// cut a file short at any time. A job that meets this reads zeros for a moment
// and then stops with an error, and the process lives on.

#ifndef NPUREF_SERIALIZATION_IO_WATCHED_MAPPING_H_
#define NPUREF_SERIALIZATION_IO_WATCHED_MAPPING_H_

#include <cstddef>
#include <memory>

namespace npuref {

// Takes over a mapping, and unmaps it with the last copy of the result. Within
// a job it also installs the handler, which passes any other SIGBUS on to the
// earlier one.
std::shared_ptr<const void> WatchMapping(void* start, size_t size);

}  // namespace npuref

#endif  // NPUREF_SERIALIZATION_IO_WATCHED_MAPPING_H_
