#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "core/file.h"
#include "core/integer.h"

namespace dunnock {
namespace {

constexpr int64_t kHugePage = 2 << 20;
// A last huge page may be this far from full.
constexpr int64_t kHugePageWaste = 512 << 10;
// The heap serves blocks up to this size well.
constexpr int64_t kSmallBlock = 64 << 10;
// Untouched pages of a slab cost only address space.
constexpr int64_t kSlab = 64 << 20;
// A huge page that comes within this time is not worth a comparison.
constexpr double kQuickSeconds = 1e-3;

thread_local TemporaryMemory* temporary_memory = nullptr;

#ifdef DUNNOCK_SANITIZE
constexpr bool kSanitized = true;  // The sanitizer guards only blocks that come singly from malloc.
#else
constexpr bool kSanitized = false;
#endif

[[noreturn]] void out_of_memory(int64_t bytes) {
  fail("out of memory: could not get {} bytes", bytes);
}

// Zeros that start on a huge page.
std::shared_ptr<std::byte> map_zeros(int64_t bytes) {
  const int64_t length = round_up(bytes, kHugePage) + kHugePage;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  madvise(mapping, length, MADV_NOHUGEPAGE);
  std::byte* start = static_cast<std::byte*>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  return {start, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

void use_huge_pages(std::byte* start, int64_t bytes) {
  const int64_t length = (bytes + kHugePageWaste) / kHugePage * kHugePage;
  if (length > 0) madvise(start, length, MADV_HUGEPAGE);
}

double seconds_to_populate(std::byte* start, int64_t bytes) {
  const auto began = std::chrono::steady_clock::now();
  advise({start, static_cast<size_t>(bytes)}, kPopulateWrite);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

// For as much memory as a huge page has.
double small_pages_seconds() {
  static const double seconds =
      seconds_to_populate(map_zeros(kSmallBlock).get(), kSmallBlock) * kHugePage / kSmallBlock;
  return seconds;
}

}  // namespace

void populate(std::span<std::byte> memory) {
  static std::atomic<bool> avoids_huge_pages = false;
  while (std::ssize(memory) >= kSmallBlock && !kSanitized) {
    const auto before = static_cast<int64_t>(reinterpret_cast<uintptr_t>(memory.data()) % kHugePage);
    const int64_t bytes = std::min(std::ssize(memory), kHugePage - before);
    if (avoids_huge_pages) madvise(memory.data() - before, kHugePage, MADV_NOHUGEPAGE);
    const double seconds = seconds_to_populate(memory.data(), bytes);
    if (seconds > kQuickSeconds && seconds > 2 * small_pages_seconds()) avoids_huge_pages = true;
    memory = memory.subspan(bytes);
  }
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  if (bytes > kSmallBlock && temporary_memory != nullptr && !kSanitized) return temporary_memory->allocate(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, kCacheLine, std::max<int64_t>(bytes, 1)) != 0) out_of_memory(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

std::shared_ptr<std::byte> allocate_resident(int64_t bytes) {
  if (bytes <= kSmallBlock || kSanitized) return allocate(bytes);
  std::shared_ptr<std::byte> memory = map_zeros(bytes);
  use_huge_pages(memory.get(), bytes);
  return memory;
}

std::shared_ptr<std::byte> SlabAllocator::allocate(int64_t bytes) {
  if (kSanitized) {
    std::shared_ptr<std::byte> memory = dunnock::allocate(bytes);
    std::fill_n(memory.get(), bytes, std::byte{0});
    return memory;
  }
  bytes = round_up(bytes, kCacheLine);
  if (!slab_ || used_ + bytes > capacity_) {
    settle();
    const int64_t capacity = std::max(bytes, kSlab);
    slab_ = map_zeros(capacity);
    capacity_ = capacity;
    used_ = 0;
  }
  used_ += bytes;
  return {slab_, slab_.get() + used_ - bytes};
}

void SlabAllocator::settle() const {
  use_huge_pages(slab_.get(), used_);
}

TemporaryMemory::TemporaryMemory(bool reuses) : outer_(std::exchange(temporary_memory, this)), reuses_(reuses) {}

TemporaryMemory::~TemporaryMemory() {
  temporary_memory = outer_;
}

std::shared_ptr<std::byte> TemporaryMemory::allocate(int64_t bytes) {
  const auto is_free = [](const auto& block) { return block.second.use_count() == 1; };
  for (const auto& block : blocks_) {
    if (is_free(block) && block.first >= bytes && block.first <= std::max(4 * bytes, kHugePage)) return block.second;
  }
  std::erase_if(blocks_, is_free);
  std::shared_ptr<std::byte> memory = allocate_resident(bytes);
  populate({memory.get(), static_cast<size_t>(bytes)});
  if (reuses_) blocks_.emplace_back(bytes, memory);
  return memory;
}

}  // namespace dunnock
