// `npuref selftest` alone, which is much quicker to cross-compile.

#include <cstdio>

#include "npuref/layout/simd.h"
#include "npuref/selftest/selftest.h"

int main() {
  const npuref::SelfTestReport report = npuref::SelfTest(npuref::SimdTargets());
  std::fputs(report.ToString().c_str(), stdout);
  return report.Failures() == 0 ? 0 : 1;
}
