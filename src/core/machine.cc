#include "core/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>

#include "core/integer.h"

namespace dunnock {
namespace {

// The quota in cores, or 0 if there is none. In version 2, "max" fails to parse; in version 1, no quota is -1.
int64_t cgroup_cores() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

int available_cores() {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  static const int64_t quota = cgroup_cores();
  return static_cast<int>(quota > 0 ? std::min<int64_t>(allowed, quota) : allowed);
}

int64_t level2_cache_bytes() {
  static const int64_t bytes = [] {
    int64_t kibibytes = 0;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
    // Many Arm boards report no size; 512 KiB is typical of them.
    return std::clamp<int64_t>(kibibytes > 0 ? kibibytes : 512, 128, 2048) << 10;
  }();
  return bytes;
}

}  // namespace dunnock
