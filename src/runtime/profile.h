// Times the kernels of a job.
#pragma once

#include <functional>

#include "plan/plan.h"

namespace dunnock {

// Calls `run` so many times, and gives each kernel its median.
std::vector<KernelRecord> median_times(int repeats, const std::function<std::vector<KernelRecord>()>& run);
// The same for one plan. `run` passes its argument on to Plan::run.
std::vector<KernelRecord> median_times(const Plan& plan, int repeats, const std::function<void(double*)>& run);

}  // namespace dunnock
