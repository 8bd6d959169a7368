// The part of reduce_to_common_forms that is for convolutions, and what pools share with it.
#pragma once

#include "ops/window.h"

namespace dunnock {

// Absent if the node is no convolution, plain or transposed, or has a common form already.
Value common_convolution(const Node& node);

Window without_axis(const Window& window, int axis);
// An image of height 1 under a window of height 1 is a sequence.
bool is_one_row(Value x, const Window& window);

}  // namespace dunnock
