// Facts about the machine that this process runs on.
#pragma once

#include "core/digest.h"
#include "dunnock/tensor.h"

namespace dunnock {

// The 8-bit type that this architecture's dot products take together with int8 weights.
#if defined(__x86_64__)
constexpr DType kDotOperand = DType::u8;
#else
constexpr DType kDotOperand = DType::i8;
#endif

// The cores that this process may use: its affinity mask, capped by its cgroup's CPU quota.
int available_cores();
// The size of one core's second-level cache.
int64_t level2_cache_bytes();
// Of the program or library that holds this code, from the id that the linker gave it. Without one, it is unique.
Digest build_identity();

}  // namespace dunnock
