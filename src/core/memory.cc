#include "core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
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
constexpr std::chrono::milliseconds kSlowHugePage{1};
// The heap serves blocks up to this size well.
constexpr int64_t kSmallBlock = 64 << 10;
// Untouched pages of a slab cost only address space.
constexpr int64_t kSlab = 64 << 20;
// The most that a wrong guess of the weights' size can waste for a moment.
constexpr int64_t kMaxExpected = 16 << 20;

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

void use_huge_pages(std::span<std::byte> memory) {
  const int64_t length = (std::ssize(memory) + kHugePageWaste) / kHugePage * kHugePage;
  if (length > 0) madvise(memory.data(), length, MADV_HUGEPAGE);
}

template <class Work>
auto time_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

// Makes fresh memory resident in a few calls, rather than a fault for each page. A huge page is slow to come if the
// kernel has to make room for it, or a virtual machine has to fetch it from its host. `regions` then go on with small
// pages.
void populate(std::span<std::byte> memory, std::span<const std::span<std::byte>> regions = {}) {
  if (std::ssize(memory) < kSmallBlock || kSanitized) return;
  if (regions.empty()) return void(advise(memory, kPopulateWrite));
  while (!memory.empty()) {
    const size_t bytes = std::min(memory.size(), kHugePage - reinterpret_cast<uintptr_t>(memory.data()) % kHugePage);
    const auto taken = time_of([&] { advise(memory.first(bytes), kPopulateWrite); });
    memory = memory.subspan(bytes);
    if (taken < kSlowHugePage) continue;
    constexpr int kShare = 16;
    static const auto small_pages = kShare * time_of([] { allocate_resident(kHugePage / kShare); });
    if (taken < small_pages) continue;
    for (const std::span<std::byte> region : regions) advise(region, MADV_NOHUGEPAGE);
  }
}

}  // namespace

std::shared_ptr<std::byte> reserve_zeros(int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* start) { munmap(start, bytes); }};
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
  const std::span<std::byte> all(memory.get(), bytes);
  const bool starts_huge = bytes >= kMinHugeBytes;
  if (starts_huge) use_huge_pages(all);
  if (team != nullptr) {
    team->run(team->size(), [&](int task) {
      const Range share = share_of(bytes, task, team->size(), starts_huge ? kHugePage : page_bytes());
      populate(all.subspan(share.begin, share.size()), std::span(&all, starts_huge ? 1 : 0));
    });
  } else if (!starts_huge) {
    populate(all);
  }
  if (team != nullptr || !starts_huge) use_huge_pages(all);  // The kernel may gather what had to take small pages.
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
    start_writing();
    const int64_t capacity = std::max(bytes, kSlab);
    slab_ = map_zeros(capacity);
    capacity_ = capacity;
    used_ = 0;
  }
  used_ += bytes;
  return {slab_, slab_.get() + used_ - bytes};
}

bool SlabAllocator::expect(int64_t bytes, int64_t early) {
  if (slab_ || kSanitized) return false;
  first_slab_ = allocate(0);
  expected_ = bytes < kMinHugeBytes ? early : std::min(early - early % kHugePage, kMaxExpected);
  if (bytes >= kMinHugeBytes) use_huge_pages({first_slab_.get(), first_slab_.get() + expected_});
  return true;
}

// One call for all pages would hold a lock that the other thread needs to grow its heap.
void SlabAllocator::touch_expected(const std::atomic<bool>& stop) {
  int64_t done = 0;
  for (; done < expected_ && !stop; done += page_bytes())
    static_cast<volatile std::byte*>(first_slab_.get())[done] = {};
  touched_ = {first_slab_.get(), first_slab_.get() + done};
}

void SlabAllocator::give_back_unused() {
  const int64_t kept = round_up(used_, page_bytes());
  if (slab_ == first_slab_ && std::ssize(touched_) > kept) advise(touched_.subspan(kept), MADV_DONTNEED);
  first_slab_.reset();
  expected_ = 0;
}

void SlabAllocator::populate(std::span<std::byte> block) const {
  const bool is_resident = std::less_equal()(touched_.data(), block.data()) &&
                           std::less_equal()(std::to_address(block.end()), std::to_address(touched_.end()));
  if (!is_resident) dunnock::populate(block, huge_parts_);
}

void SlabAllocator::start_writing() {
  if (used_ >= kMinHugeBytes) use_huge_pages(huge_parts_.emplace_back(slab_.get(), used_));
}

// The kernel may now gather what has taken small pages.
void SlabAllocator::end_writing() {
  if (huge_parts_.empty() || huge_parts_.back().data() != slab_.get()) huge_parts_.emplace_back(slab_.get(), used_);
  for (const std::span<std::byte> part : std::exchange(huge_parts_, {})) use_huge_pages(part);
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
  const auto is_free = [](const Block& block) { return block.memory.use_count() == 1; };
  for (Block& block : blocks_) {
    if (!is_free(block) || block.bytes < bytes) continue;
    if (const int64_t kept = round_up(2 * bytes, page_bytes()); block.bytes > 2 * kept) {
      advise({block.memory.get() + kept, block.memory.get() + block.bytes}, MADV_DONTNEED);
      block.bytes = kept;
    }
    return block.memory;
  }
  std::erase_if(blocks_, is_free);
  std::shared_ptr<std::byte> memory = allocate_resident(bytes);
  if (reuses_) blocks_.push_back({memory, bytes});
  return memory;
}

}  // namespace dunnock
