// Chooses the table of inner loops for this CPU.
#pragma once

#include <vector>

#include "backends/cpu/simd.h"

namespace dunnock::cpu {

// Those that this CPU can run, the best first.
std::vector<const Simd*> supported_instruction_sets();
// The best one, or the best up to the one that the environment variable DUNNOCK_ISA names.
const Simd& chosen_instruction_set();

}  // namespace dunnock::cpu
