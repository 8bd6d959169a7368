// What a run brings in from storage, step by step.
#pragma once

#include <thread>

#include "core/file.h"
#include "plan/kernel.h"

namespace dunnock {

struct Paging {
  // A mapping of a file.
  struct Part {
    std::byte* data;  // Null for an input of the plan.
    int input;
    int64_t bytes;
    bool is_written = false;
  };
  // Each list holds numbers of parts.
  struct Step {
    std::vector<int> before;  // These are paged in.
    std::vector<int> after;   // These are paged out.
    std::vector<int> read;    // What comes from storage. It is fetched ahead.
  };

  std::vector<Part> parts;
  std::vector<Step> steps;
  std::vector<std::shared_ptr<File>> files;
  std::shared_ptr<std::byte> swapped;  // A mapping of the swapped tensors, which is never touched.
};

// For one run. Meanwhile a thread has the kernel read what the next steps need.
class Pager {
 public:
  Pager(const Paging& paging, const Operand* inputs);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  ~Pager();

  void enter(size_t step);
  void leave(size_t step) const;
  // Throws if storage has lost anything.
  void check() const;

 private:
  std::span<const std::byte> bytes_of(int part) const;
  void prefetch();

  const Paging& paging_;
  const Operand* inputs_;
  size_t next_step_ = 0;
  std::atomic<int64_t> consumed_ = 0;  // Bytes of the steps so far.
  std::atomic<int64_t> wanted_ = 0;    // The thread sleeps until this many are consumed.
  std::thread thread_;
};

// The steps that move a buffer, their only operand, to its place in a file and back.
KernelPtr swap_kernel(std::shared_ptr<File> file, int64_t offset, int64_t bytes, bool saves);

}  // namespace dunnock
