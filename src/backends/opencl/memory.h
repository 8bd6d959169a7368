// The kind of memory "opencl", whose buffers are of the type cl_mem.
#pragma once

#include "backends/opencl/device.h"

namespace dunnock::opencl {

// Its functions take a Device as the backend, and a Queue. It trades pointers with the host if they share memory.
dnk_memory memory_of(const Device& device);

}  // namespace dunnock::opencl
