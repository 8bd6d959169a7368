// Lowers the peak of live memory by changing the order of tasks, repeating some, and sending buffers to storage.
#pragma once

#include "plan/lifetimes.h"

namespace dunnock {

// Each of the first three includes those before it.
enum class Means : uint8_t { reorder, recompute, recompute_and_swap, swap };

// Stops once the peak is within `target`. Otherwise it gives the lowest that it found.
Order lower_peak(const Workload& workload, Means means, int64_t target);

double seconds_of(const Workload& workload, const Order& order);

}  // namespace dunnock
