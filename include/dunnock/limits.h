// The limits on what a model may ask for. They are far above real use, and anything past them is refused at once.
#pragma once

#include <cstdint>

namespace dunnock::limits {

// A fuzzer gets small ones, so that it spends its time on faults and not on large, valid work.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr bool kFuzzing = true;
#else
constexpr bool kFuzzing = false;
#endif

// Also keeps sizes and offsets from overflowing.
constexpr int64_t kTensorBytes = int64_t{1} << (kFuzzing ? 16 : 36);
// With loops and functions spelled out.
constexpr int64_t kNodes = kFuzzing ? 5000 : 2'000'000;
// Of branches, loops and functions.
constexpr int kNesting = 32;
// The shapes and branches in one run that depend on data. Each lowers the model again.
constexpr int kStages = kFuzzing ? 16 : 1024;
// The taps of one window, which may reach far into padding that is never stored.
constexpr int64_t kWindowTaps = kFuzzing ? 1 << 10 : 1 << 28;

}  // namespace dunnock::limits
