// The types as sets of real numbers, and a cast as "find the two neighbours and
// pick one". This shares no code with the kernels.

#ifndef NPUREF_SELFTEST_ORACLE_NUMBERS_H_
#define NPUREF_SELFTEST_ORACLE_NUMBERS_H_

#include <cstdint>

#include "npuref/base/data_type.h"

namespace npuref::oracle {

// Holds every value of every type exactly.
using Real = long double;

Real Decode(DataType type, uint64_t bits);
uint64_t Encode(DataType type, Real value, CastOptions options = {});
uint64_t Cast(DataType from, DataType to, uint64_t bits,
              CastOptions options = {});

}  // namespace npuref::oracle

#endif  // NPUREF_SELFTEST_ORACLE_NUMBERS_H_
