#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/check.h"
#include "core/integer.h"

namespace dunnock {
namespace {

constexpr int64_t kHugePage = 2 << 20;
// Below this, a huge page would waste more memory than its TLB reach is worth.
constexpr int64_t kSmallBlock = 256 << 10;
// Untouched pages of a slab cost only address space.
constexpr int64_t kSlab = 32 << 20;

#ifdef DUNNOCK_SANITIZE
constexpr bool kSanitized = true;  // The sanitizer guards only blocks that come singly from malloc.
#else
constexpr bool kSanitized = false;
#endif

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("out of memory: could not get {} bytes", bytes);
}

}  // namespace

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kCacheLine, std::max<int64_t>(bytes, 1)) != 0) out_of_memory(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

std::shared_ptr<std::byte> allocate_resident(int64_t bytes) {
  if (bytes <= kSmallBlock || kSanitized) return allocate(bytes);
  const int64_t length = round_up(bytes, kHugePage) + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  std::byte* start = static_cast<std::byte*>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  madvise(start, length - kHugePage, MADV_HUGEPAGE);
  return {start, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

std::shared_ptr<std::byte> SlabAllocator::allocate(int64_t bytes) {
  if (kSanitized) return dunnock::allocate(bytes);
  bytes = round_up(bytes, kCacheLine);
  if (!slab_ || used_ + bytes > capacity_) {
    const int64_t capacity = !slab_ && bytes <= kSmallBlock ? kSmallBlock : std::max(bytes, kSlab);
    slab_ = allocate_resident(capacity);
    capacity_ = capacity;
    used_ = 0;
  }
  used_ += bytes;
  return {slab_, slab_.get() + used_ - bytes};
}

}  // namespace dunnock
