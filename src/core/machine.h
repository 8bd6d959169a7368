// Facts about the machine that this process runs on.
#pragma once

#include <cstdint>

namespace dunnock {

// The cores that this process may use: its affinity mask, capped by its cgroup's CPU quota.
int available_cores();
// The size of one core's second-level cache.
int64_t level2_cache_bytes();

}  // namespace dunnock
