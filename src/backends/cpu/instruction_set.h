// Chooses the table of inner loops for this CPU.
#pragma once

#include <vector>

#include "backends/cpu/simd.h"

namespace dunnock::cpu {

// Those that this CPU can run, the best first.
std::vector<const Simd*> supported_instruction_sets();
// For rows of this many floats. If they fill exactly half a vector, that is a set with narrower vectors and the same
// arithmetic, where there is one: it needs no masks, and its accesses straddle no cache lines.
const Simd& fitted_to(const Simd& simd, int64_t columns);
// The best one, or the best up to the one that the environment variable DUNNOCK_ISA names.
const Simd& chosen_instruction_set();

}  // namespace dunnock::cpu
