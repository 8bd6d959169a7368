// Aligned memory, on huge pages where that pays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace dunnock {

constexpr int64_t kCacheLine = 64;

// Uninitialised, and aligned to a cache line.
std::shared_ptr<std::byte> allocate(int64_t bytes);
// For memory that is used again and again. Large blocks go on huge pages, which save TLB misses.
std::shared_ptr<std::byte> allocate_resident(int64_t bytes);

// Hands out blocks one after another, so that weights lie in the order in which a run reads them, and a kernel
// that prefetches past its own weights fetches those of the next one.
class SlabAllocator {
 public:
  std::shared_ptr<std::byte> allocate(int64_t bytes);

 private:
  std::shared_ptr<std::byte> slab_;
  int64_t used_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace dunnock
