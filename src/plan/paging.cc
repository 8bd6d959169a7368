#include "plan/paging.h"

namespace dunnock {
namespace {

// How far the prefetching goes ahead of the step in hand. It lands in the kernel's cache, not in the process.
constexpr int64_t kLeadBytes = 32 << 20;
constexpr int64_t kEnded = INT64_MAX / 2;

class Swap final : public Kernel {
 public:
  Swap(std::shared_ptr<File> file, int64_t offset, int64_t bytes, bool saves)
      : file_(std::move(file)), offset_(offset), bytes_(bytes), saves_(saves) {
    phases = {{saves ? "swap_out" : "swap_in"}};
  }

  void run(const KernelCall& call) const override {
    const std::span bytes(call.inputs[0].data, bytes_);
    saves_ ? file_->write(offset_, bytes) : file_->read(offset_, bytes);
  }

 private:
  std::shared_ptr<File> file_;
  int64_t offset_;
  int64_t bytes_;
  bool saves_;
};

}  // namespace

KernelPtr swap_kernel(std::shared_ptr<File> file, int64_t offset, int64_t bytes, bool saves) {
  return std::make_shared<Swap>(std::move(file), offset, bytes, saves);
}

Pager::Pager(const Paging& paging, const Operand* inputs)
    : paging_(paging), inputs_(inputs), thread_([this] { prefetch(); }) {}

// A run that failed leaves parts behind.
Pager::~Pager() {
  consumed_ = kEnded;
  consumed_.notify_one();
  thread_.join();
  for (size_t step = std::max<size_t>(next_step_, 1) - 1; step < paging_.steps.size(); ++step) leave(step);
}

std::span<const std::byte> Pager::bytes_of(int part) const {
  const Paging::Part& own = paging_.parts[part];
  return {own.data != nullptr ? own.data : inputs_[own.input].data, static_cast<size_t>(own.bytes)};
}

void Pager::prefetch() {
  int64_t fetched = 0;
  for (const Paging::Step& step : paging_.steps) {
    for (const int part : step.read) {
      // It wakes once for each half of its lead.
      if (fetched > consumed_ + kLeadBytes) wanted_ = fetched - kLeadBytes / 2;
      for (int64_t seen = consumed_; seen < wanted_; seen = consumed_) consumed_.wait(seen);
      if (consumed_ >= kEnded) return;
      fetched += paging_.parts[part].bytes;
      if (fetched > consumed_) read_ahead(bytes_of(part));
    }
  }
}

void Pager::enter(size_t step) {
  next_step_ = step + 1;
  for (const int part : paging_.steps[step].before) page_in(bytes_of(part), paging_.parts[part].is_written);
  for (const int part : paging_.steps[step].read) {
    consumed_ += paging_.parts[part].bytes;
    if (consumed_ >= wanted_) consumed_.notify_one();
  }
}

void Pager::leave(size_t step) const {
  for (const int part : paging_.steps[step].after) page_out(bytes_of(part));
}

void Pager::check() const {
  for (const std::shared_ptr<File>& file : paging_.files) file->check_writes();
}

}  // namespace dunnock
