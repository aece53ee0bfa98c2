// Shields floating-point results from the calling program's rounding mode.

#ifndef NPUREF_BASE_FLOAT_MODE_H_
#define NPUREF_BASE_FLOAT_MODE_H_

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace npuref {

// Gives this thread IEEE 754's defaults while it lives: round to nearest, keep
// subnormals, trap nothing. Then it restores the caller's mode. Every entry
// point that computes with floats holds one, so that a host program's
// flush-to-zero or rounding mode cannot change a bit.
class DefaultFloatMode {
 public:
#if defined(__x86_64__)
  DefaultFloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatMode() { _mm_setcsr(saved_); }
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }
#endif
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  unsigned saved_;
#else
  std::fenv_t saved_;
#endif
};

}  // namespace npuref

#endif  // NPUREF_BASE_FLOAT_MODE_H_
