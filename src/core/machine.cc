#include "core/machine.h"

#include <link.h>
#include <sched.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <span>

#include "core/integer.h"

namespace dunnock {
namespace {

using OpenFile = std::unique_ptr<FILE, int (*)(FILE*)>;

// The first two numbers of a file. What is missing is 0.
std::pair<int64_t, int64_t> numbers_in(const char* path) {
  std::pair<int64_t, int64_t> numbers;
  const OpenFile file(std::fopen(path, "re"), std::fclose);
  const bool is_read = file && std::fscanf(file.get(), "%" SCNd64 " %" SCNd64, &numbers.first, &numbers.second) > 0;
  return is_read ? numbers : std::pair<int64_t, int64_t>();
}

// The least quota, in cores, of this process's control group and of those above it.
int64_t cgroup_cores() {
  int64_t cores = INT64_MAX;
  // In version 2, "max" fails to parse; in version 1, no quota is -1.
  const auto limit = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
  };
  limit(numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").first,
        numbers_in("/sys/fs/cgroup/cpu/cpu.cfs_period_us").first);
  char group[256] = "";
  const OpenFile own(std::fopen("/proc/self/cgroup", "re"), std::fclose);
  std::string path = own && std::fscanf(own.get(), "0::%255s", group) == 1 ? group : "";
  for (path += '/'; !path.empty(); path.pop_back()) {
    if (path.ends_with('/')) std::apply(limit, numbers_in(("/sys/fs/cgroup" + path + "cpu.max").c_str()));
  }
  return cores;
}

// Stops at the object that holds this function, and leaves its id in `found`.
int find_build_id(dl_phdr_info* object, size_t /*size*/, void* found) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&find_build_id) - object->dlpi_addr;
  const auto holds_it = [&](const Elf64_Phdr& s) { return s.p_type == PT_LOAD && here - s.p_vaddr < s.p_memsz; };
  if (std::ranges::none_of(segments, holds_it)) return 0;
  for (const Elf64_Phdr& segment : segments) {
    const auto* start =
        reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);  // NOLINT(performance-no-int-to-ptr)
    for (const char* next = start;
         segment.p_type == PT_NOTE && segment.p_align <= 4 && next < start + segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(next);
      const char* content = next + sizeof(note) + round_up(note.n_namesz, 4);
      if (note.n_type == NT_GNU_BUILD_ID)
        *static_cast<Digest*>(found) = Digest{}.then(std::string_view(content, note.n_descsz));
      next = content + round_up(note.n_descsz, 4);
    }
  }
  return 1;
}

}  // namespace

Digest build_identity() {
  Digest identity = Digest::unique();
  dl_iterate_phdr(find_build_id, &identity);
  return identity;
}

int available_cores() {
  cpu_set_t mask;
  const int allowed = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  static const int64_t quota = cgroup_cores();
  return static_cast<int>(std::min<int64_t>(allowed, quota));
}

int64_t level2_cache_bytes() {
  static const int64_t bytes = [] {
    const int64_t kibibytes = numbers_in("/sys/devices/system/cpu/cpu0/cache/index2/size").first;
    // Many Arm boards report no size; 512 KiB is typical of them.
    return std::clamp<int64_t>(kibibytes > 0 ? kibibytes : 512, 128, 2048) << 10;
  }();
  return bytes;
}

}  // namespace dunnock
