// Written by `npuref freeze` of release 0.2.0, for RunFrozenPlan.
// From float32 [1, 3, 32, 32] as NCHW [1, 3, 32, 32]
// to float16 [1, 3, 32, 32] as NC1HWC0 [1, 1, 32, 32, 16].
// clang-format off
#pragma once

#include <cstdint>

inline constexpr int64_t kPlanSrcBytes = 12288;
inline constexpr int64_t kPlanDstBytes = 32768;
inline constexpr int64_t kPlan[] = {
    8812712012126455321, 12288, 32768, 1, 2, 0, 0, 1, 2, 32, 16, 0, 0, 13, 1, 0,
    0, 0, 0, 1, 0, 1, 3, 32768, 16, 1, 256, 32, 256, 0, 1, 0, 0, 2, 1, 0, 0, 3,
    4, 8192, 65536, 1, 256, 0,
};
