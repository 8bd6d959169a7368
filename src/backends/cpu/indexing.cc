// Gathering and scattering rows, for elements of any type.
#include "ops/indexing.h"

#include <cstring>
#include <utility>

#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "core/element.h"
#include "eval/known.h"

namespace dunnock::cpu {
namespace {

// Reading more indices on each plan would cost more than it saves.
constexpr int64_t kMaxPlannedIndices = 1 << 16;

// Small rows are common, and a call of memcpy would cost more than the copy.
[[gnu::always_inline]] inline void copy_row(std::byte* out, const std::byte* in, int64_t bytes) {
  constexpr int64_t kPiece = 16;
  if (bytes < kPiece || bytes > 8 * kPiece)
    return void(bytes == 4   ? std::memcpy(out, in, 4)
                : bytes == 8 ? std::memcpy(out, in, 8)
                             : std::memcpy(out, in, bytes));
  for (int64_t done = 0; done < bytes; done += kPiece) {
    const int64_t at = std::min(done, bytes - kPiece);
    std::memcpy(out + at, in + at, kPiece);
  }
}

template <class Index>
class GatherKernel final : public Kernel {
 public:
  GatherKernel(const Target& target, const Node& node, int axis)
      : from_(node.input(0).shape(), axis),
        count_(node.input(1).elements()),
        bytes_(from_.inner * static_cast<int64_t>(size_of(node.output().dtype()))),
        tasks_(target.tasks_for(target.streaming_cycles(static_cast<double>(node.output().elements())) +
                                    static_cast<double>(from_.outer * count_),
                                from_.outer * count_)) {
    phases = {{"gather"}};
  }

  void run(const KernelCall& call) const override {
    const Index* indices = call.inputs[1].as<Index>();
    // Tasks cannot throw, so they only note an index that is out of range.
    std::atomic<bool> has_bad_index = false;
    const auto place_of = [&, length = from_.length](int64_t index) {
      const int64_t place = index < 0 ? index + length : index;
      if (static_cast<uint64_t>(place) < static_cast<uint64_t>(length)) [[likely]]
        return place;
      has_bad_index.store(true, std::memory_order_relaxed);
      return int64_t{0};
    };
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(from_.outer * count_, task, tasks_);
      int64_t row = share.begin / count_;
      int64_t i = share.begin % count_;
      const int64_t bytes = bytes_;
      for (int64_t position = share.begin; position < share.end; ++row, i = 0) {
        const std::byte* in = call.inputs[0].data + row * from_.length * bytes;
        std::byte* out = call.outputs[0].data + position * bytes;
        const int64_t count = std::min(count_ - i, share.end - position);
        const auto copy_rows = [&](int64_t size) __attribute__((always_inline)) {
          for (const Index index : std::span(indices + i, count))
            copy_row(std::exchange(out, out + size), in + place_of(index) * size, size);
        };
        bytes == 4 ? copy_rows(4) : copy_rows(bytes);
        position += count;
      }
    });
    for (int64_t i = 0; has_bad_index && i < count_; ++i) checked_index(indices[i], from_.length);
  }

 private:
  AroundAxis from_;
  int64_t count_;
  int64_t bytes_;
  int tasks_;
};

// A stretch of updates that go to neighbouring rows.
struct Run {
  int64_t row;
  int64_t count;
};

// Replaces rows, or adds floats to them. With constant indices it works in runs that were found in advance.
template <class Index>
class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const Node& node, bool replaces)
      : replaces_(replaces),
        rows_(node.output().dim(0)),
        count_(node.input(1).elements()),
        bytes_(node.output().type().bytes() / rows_) {
    if (is_constant(node.input(1)) && count_ <= kMaxPlannedIndices) {
      for (const int64_t index : numbers_of<int64_t>(node.input(1))) {
        const int64_t row = checked_index(index, rows_);
        if (runs_.empty() || runs_.back().row + runs_.back().count != row) runs_.push_back({row, 0});
        ++runs_.back().count;
      }
    }
    inputs = {{false, true}};
    phases = {{"scatter"}};
  }

  void run(const KernelCall& call) const override {
    std::byte* out = call.outputs[0].data;
    if (out != call.inputs[0].data) std::memcpy(out, call.inputs[0].data, rows_ * bytes_);
    const std::byte* updates = call.inputs[2].data;
    const auto apply_run = [&](Run run) {
      const int64_t floats = run.count * bytes_ / kFloatBytes;
      auto* sums = reinterpret_cast<float*>(out + run.row * bytes_);
      if (replaces_) {
        copy_row(out + run.row * bytes_, updates, run.count * bytes_);
      } else {
        std::transform(sums, sums + floats, reinterpret_cast<const float*>(updates), sums, std::plus());
      }
      updates += run.count * bytes_;
    };
    std::ranges::for_each(runs_, apply_run);
    for (int64_t i = 0; runs_.empty() && i < count_; ++i)
      apply_run({checked_index(call.inputs[1].as<Index>()[i], rows_), 1});
  }

 private:
  bool replaces_;
  int64_t rows_;
  int64_t count_;
  int64_t bytes_;  // Of a row.
  std::vector<Run> runs_;
};

template <class Index>
KernelPtr make_kernel(const Target& target, const Node& node) {
  if (const auto* op = node.as<Gather>()) return std::make_shared<GatherKernel<Index>>(target, node, op->axis);
  const auto* op = node.as<Scatter>();
  const bool fits = op->replaces || (op->kind == BinaryKind::add && node.output().dtype() == DType::f32);
  return fits ? std::make_shared<ScatterKernel<Index>>(node, op->replaces) : nullptr;
}

}  // namespace

KernelPtr indexing_kernel(const Target& target, const Node& node) {
  if (!node.as<Gather>() && !node.as<Scatter>()) return nullptr;
  return node.input(1).dtype() == DType::i32 ? make_kernel<int32_t>(target, node) : make_kernel<int64_t>(target, node);
}

}  // namespace dunnock::cpu
