// The arithmetic of sliding windows over channels-last images.
#pragma once

#include "backends/opencl/renderer.h"

namespace dunnock::opencl {

// Statements that set `pixel` to the one of `image` which the tap `tap` of the pixel `output` reads, and `is_inside`.
// The shapes are whole. With `is_spread`, the window lies on the result, as in a transposed convolution.
Code find_pixel(const plugin::Window& window, const Ints& image, const Ints& result, const Code& output,
                const Code& tap, bool is_spread = false);

// A convolution whose groups have one input channel each.
void depthwise(Group& group, const Node& node);

}  // namespace dunnock::opencl
