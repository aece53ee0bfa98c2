// Measures how alike two tensors are, in the terms of the vendor's tools.

#ifndef NPUREF_VERDICT_METRICS_H_
#define NPUREF_VERDICT_METRICS_H_

#include <string>
#include <utility>
#include <vector>

#include "npuref/layout/tensor.h"

namespace npuref {

// The figures that msprobe reports, in float64 over the finite pairs. See
// docs/verdicts.md.
using Metrics = std::vector<std::pair<std::string, double>>;

// Of two plain tensors of one type and shape.
Metrics MetricsOf(const TensorRef& golden, const TensorRef& actual);

// The names of those that are outside their usual limits.
std::vector<std::string> OutsideUsualLimits(const Metrics& metrics);

}  // namespace npuref

#endif  // NPUREF_VERDICT_METRICS_H_
