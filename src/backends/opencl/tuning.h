// Chooses among the variants of a kernel by timing them on the device.
#pragma once

#include "backends/opencl/device.h"

namespace dunnock::opencl {

// Renders each group in the variant that the cache names. If it names none and the device tunes, that is measured.
std::vector<Group> render_best(const Device& device, const std::vector<Group>& groups);

}  // namespace dunnock::opencl
