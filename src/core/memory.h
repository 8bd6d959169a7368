// Aligned memory, on huge pages where that pays.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

namespace dunnock {

class Team;

constexpr int64_t kCacheLine = 64;

// Uninitialised, and aligned to a cache line.
std::shared_ptr<std::byte> allocate(int64_t bytes);
// For memory that is used again and again. Large blocks go on huge pages, which save TLB misses.
// A team makes all of it resident at once.
std::shared_ptr<std::byte> allocate_resident(int64_t bytes, Team* team = nullptr);

// Zeros on small pages, each of which takes memory only once it is written.
std::shared_ptr<std::byte> reserve_zeros(int64_t bytes);

// Hands out zeros one block after another, so that weights lie in the order in which a run reads them, and a kernel
// that prefetches past its own weights fetches those of the next one. A block takes memory once it is written.
class SlabAllocator {
 public:
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  // The first blocks will probably take `bytes`. Another thread may get the pages of the `early` ones, while this one
  // allocates. False if blocks have been handed out already.
  bool expect(int64_t bytes, int64_t early);
  void touch_expected(const std::atomic<bool>& stop);
  // Once that thread has stopped, frees the pages that it got in vain.
  void give_back_unused();
  // These two ask for huge pages under the blocks so far, as far as they fill them.
  void start_writing();
  void end_writing();
  // Makes a block resident before it is written. Threads may call it at once.
  void populate(std::span<std::byte> block) const;

 private:
  std::shared_ptr<std::byte> slab_;
  int64_t used_ = 0;
  int64_t capacity_ = 0;
  std::shared_ptr<std::byte> first_slab_;  // Only while something is expected.
  int64_t expected_ = 0;
  std::span<std::byte> touched_;
  std::vector<std::span<std::byte>> huge_parts_;  // Of the slabs that are being written.
};

// Hands out small pieces of blocks from allocate(), and frees them all at its end.
class PieceAllocator final : public std::pmr::memory_resource {
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* /*piece*/, size_t /*bytes*/, size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::vector<std::shared_ptr<std::byte>> blocks_;
  void* next_ = nullptr;
  size_t left_ = 0;
};

// While it lives, the large blocks that allocate() gives this thread bypass the heap, which would keep their pages.
class TemporaryMemory {
 public:
  // With `reuses`, a freed block waits for the next request.
  explicit TemporaryMemory(bool reuses = false);
  TemporaryMemory(const TemporaryMemory&) = delete;
  TemporaryMemory& operator=(const TemporaryMemory&) = delete;
  ~TemporaryMemory();

  std::shared_ptr<std::byte> allocate(int64_t bytes);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
  };

  TemporaryMemory* outer_;
  bool reuses_;
  std::vector<Block> blocks_;
};

}  // namespace dunnock
