// Einstein summation, as transposes and matrix products.
#pragma once

#include "graph/graph.h"

namespace dunnock {

// NumPy's notation. The operands are contracted from left to right.
Value einsum(std::string_view equation, const Values& operands);

}  // namespace dunnock
