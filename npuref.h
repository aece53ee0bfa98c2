// The C++ API: what these headers declare. Other headers are internal, and may
// change in any release. Errors are absl::Status; nothing aborts on bad input.

#ifndef NPUREF_NPUREF_H_
#define NPUREF_NPUREF_H_

// IWYU pragma: begin_exports
#include "npuref/base/status.h"
#include "npuref/base/text.h"
#include "npuref/base/thread_pool.h"
#include "npuref/base/version.h"
#include "npuref/catalog/call.h"
#include "npuref/diagnosis/report.h"
#include "npuref/golden/check_dump.h"
#include "npuref/golden/compare.h"
#include "npuref/golden/golden.h"
#include "npuref/layout/conversion.h"
#include "npuref/layout/layout.h"
#include "npuref/layout/plan.h"
#include "npuref/layout/tensor.h"
#include "npuref/model/pack.h"
#include "npuref/ops/conv2d.h"
#include "npuref/ops/matmul.h"
#include "npuref/serialization/tensor_file.h"
// IWYU pragma: end_exports

#endif  // NPUREF_NPUREF_H_
