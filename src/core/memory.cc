#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/check.h"
#include "core/file.h"
#include "core/integer.h"
#include "core/team.h"

namespace dunnock {
namespace {

constexpr int64_t kHugePage = 2 << 20;
// A last huge page may be this far from full.
constexpr int64_t kHugePageWaste = 512 << 10;
// A huge page can take milliseconds to come. Less than this starts on small pages, which the kernel may gather later.
constexpr int64_t kMinHugeBytes = 8 << 20;
// The heap serves blocks up to this size well.
constexpr int64_t kSmallBlock = 64 << 10;
// Untouched pages of a slab cost only address space.
constexpr int64_t kSlab = 64 << 20;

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

}  // namespace

std::shared_ptr<std::byte> reserve_zeros(int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* start) { munmap(start, bytes); }};
}

void populate(std::span<std::byte> memory) {
  if (std::ssize(memory) >= kSmallBlock && !kSanitized) advise(memory, kPopulateWrite);
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  if (bytes > kSmallBlock && temporary_memory != nullptr && !kSanitized) return temporary_memory->allocate(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, kCacheLine, std::max<int64_t>(bytes, 1)) != 0) out_of_memory(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

std::shared_ptr<std::byte> allocate_resident(int64_t bytes, Team* team) {
  if (bytes <= kSmallBlock || kSanitized) return allocate(bytes);
  std::shared_ptr<std::byte> memory = map_zeros(bytes);
  const int parts = team != nullptr ? team->size() : 1;
  const auto populate_part = [&](int i) {
    populate({memory.get() + bytes * i / parts, memory.get() + bytes * (i + 1) / parts});
  };
  if (bytes < kMinHugeBytes) team != nullptr ? team->run(parts, populate_part) : populate_part(0);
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
    settle(false);
    const int64_t capacity = std::max(bytes, kSlab);
    slab_ = map_zeros(capacity);
    capacity_ = capacity;
    used_ = 0;
  }
  used_ += bytes;
  return {slab_, slab_.get() + used_ - bytes};
}

void SlabAllocator::settle(bool is_written) const {
  if (is_written || used_ >= kMinHugeBytes) use_huge_pages(slab_.get(), used_);
}

void* PieceAllocator::do_allocate(size_t bytes, size_t alignment) {
  if (std::align(alignment, bytes, next_, left_) == nullptr) {
    left_ = std::max(bytes, size_t{4096} << std::min<size_t>(blocks_.size(), 5));
    next_ = blocks_.emplace_back(dunnock::allocate(static_cast<int64_t>(left_))).get();
  }
  left_ -= bytes;
  return std::exchange(next_, static_cast<std::byte*>(next_) + bytes);
}

TemporaryMemory::TemporaryMemory(bool reuses) : outer_(std::exchange(temporary_memory, this)), reuses_(reuses) {}

TemporaryMemory::~TemporaryMemory() {
  temporary_memory = outer_;
}

std::shared_ptr<std::byte> TemporaryMemory::allocate(int64_t bytes) {
  const auto is_free = [](const auto& block) { return block.second.use_count() == 1; };
  for (const auto& block : blocks_) {
    if (is_free(block) && block.first >= bytes && block.first <= 4 * bytes) return block.second;
  }
  std::erase_if(blocks_, is_free);
  std::shared_ptr<std::byte> memory = allocate_resident(bytes);
  if (reuses_) blocks_.emplace_back(bytes, memory);
  return memory;
}

}  // namespace dunnock
