// Large constants, a part at a time.
#pragma once

#include "core/integer.h"
#include "graph/constant.h"

namespace dunnock {

// A slice that is computed without the rest of the constant. Null if its recipe does not allow that.
ConstantPtr part_of(const ConstantPtr& whole, int axis, Range range);

// The same vector, computed so many elements at a time. Its recipe must allow that.
ConstantPtr in_parts(const ConstantPtr& whole, int64_t elements);

// A bound on the memory that get() takes.
int64_t working_bytes(const Constant& constant);

}  // namespace dunnock
