// Compiles the sources of launches, unless this process or the cache has them already.
#pragma once

#include "backends/opencl/device.h"

namespace dunnock::opencl {

// Gives a kernel of its own for each source. Throws with the compiler's words.
std::vector<cl::Kernel> build_kernels(const Device& device, const std::vector<std::string_view>& sources);

}  // namespace dunnock::opencl
