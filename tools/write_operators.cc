// Prints docs/operators.md, the reference of the catalog's operators.

#include <cstdio>

#include "npuref/catalog/reference.h"

namespace {

constexpr char kIntroduction[] = R"(# Operators

This page is generated from the catalog. `npuref ops` lists the same operators, and `npuref ops NAME` adds a case to start from.

An operator is the `op` of a [case](golden.md), a node of a [graph](graphs.md), a row of the [vendor's test files](vendor-cases.md), or the
name in `npuref.call` and `npuref_run`. A case lists its inputs in the order given here, with `null` for one that it leaves out, and its
options are keys of the case.

An entry that says "From the vendor's" rests on that source, which was read, and not on a device. "Our choice" marks what the source leaves
open, or where we differ from it. In the formulas:

- Each step of a quantiser is rounded to float32, and none is fused with another.
- **Q** is the cast to the output's type. It saturates, and turns NaN into +0. It rounds to the nearest value, with ties to even, or for
  hifloat8 away from zero, unless `round_mode` says otherwise.
- **MAX** is 127 for int8, 7 for int4, 448 for float8_e4m3fn, 57344 for float8_e5m2, 32768 for hifloat8, 6 for float4_e2m1, and 1.75 for
  float4_e1m2.
- **MX scales come in pairs.** An axis of n blocks becomes one of ⌈n / 2⌉, and the tensor gains a last axis of 2.
- A product or a convolution is summed by a [unit](matmul.md), and is judged by the [default rule](verdicts.md). A quantiser's outputs must
  be equal to the golden.
)";

}  // namespace

int main() {
  std::fputs(kIntroduction, stdout);
  std::fputs(npuref::OperatorsMarkdown().c_str(), stdout);
}
