// Top-k, the position of the best entry, and running sums, of floats.
#include <bit>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "ops/reduce.h"

namespace dunnock::cpu {
namespace {

// Keeps the best so far in a heap of keys, in the row of the result. Most blocks of a row hold nothing better.
class TopKernel final : public Kernel {
 public:
  TopKernel(const Target& target, const Node& node, const ArgSort& op)
      : simd_(target.simd()),
        length_(node.input(0).dim(-1)),
        count_(op.count),
        rows_(node.output().elements() / count_),
        sign_(op.descending ? 1 : -1),
        tasks_(target.tasks_for(static_cast<double>(rows_ * (length_ + 64 * count_)), rows_)) {
    phases = {{"top_k"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(rows_, task, tasks_);
      if (count_ <= kMaxTopCount && length_ <= kMaxTopLength && rows.size() >= 4) {
        return simd_.top_of_rows({call.inputs[0].as<float>() + rows.begin * length_, length_,
                                  call.outputs[0].as<int64_t>() + rows.begin * count_, count_, rows.size(), length_},
                                 count_, sign_ > 0);
      }
      for (int64_t row = rows.begin; row < rows.end; ++row)
        choose(call.inputs[0].as<float>() + row * length_, call.outputs[0].as<uint64_t>() + row * count_);
    });
  }

 private:
  static constexpr int64_t kBlock = 16;

  // A lower key goes first. Its low half is the position.
  uint64_t key_of(float x, int64_t position) const {
    const auto bits = std::bit_cast<int32_t>(x);
    const int64_t rank = std::isnan(x) ? INT32_MAX : bits < 0 ? -(bits & INT32_MAX) : bits;
    return static_cast<uint64_t>(INT32_MAX - (sign_ > 0 ? rank : -rank)) << 32 | position;
  }

  void replace_worst(uint64_t* heap, uint64_t key) const {
    int64_t hole = 0;
    for (int64_t child = 1; child < count_; child = 2 * hole + 1) {
      child += child + 1 < count_ && heap[child + 1] > heap[child] ? 1 : 0;
      if (heap[child] < key) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = key;
  }

  void choose(const float* x, uint64_t* best) const {
    for (int64_t i = 0; i < count_; ++i) best[i] = key_of(x[i], i);
    std::make_heap(best, best + count_);
    for (int64_t first = count_; first < length_; first += kBlock) {
      int worse = 0;
      if (const float worst = x[best[0] & UINT32_MAX] * sign_; first + kBlock <= length_) {
        for (int64_t i = 0; i < kBlock; ++i) worse += x[first + i] * sign_ < worst ? 1 : 0;
      }
      for (int64_t i = first; worse < kBlock && i < std::min(first + kBlock, length_); ++i) {
        if (const uint64_t key = key_of(x[i], i); key < best[0]) replace_worst(best, key);
      }
    }
    std::sort(best, best + count_);
    for (int64_t i = 0; i < count_; ++i) best[i] &= UINT32_MAX;
  }

  const Simd& simd_;
  int64_t length_;
  int64_t count_;
  int64_t rows_;
  float sign_;
  int tasks_;
};

// Works along one axis. Threads share out the items in front of it, or if those are few, the columns behind it.
class AxisScan : public Kernel {
 public:
  AxisScan(const Target& target, const Node& node, int axis)
      : simd_(target.simd()),
        around_(node.input(0).shape(), axis),
        splits_columns_(around_.outer < target.threads()),
        tasks_(target.tasks_for(static_cast<double>(node.input(0).elements()) / 4,
                                splits_columns_ ? ceil_div(around_.inner, kMaxLanes) : around_.outer)) {}

  void run(const KernelCall& call) const final {
    call.in_parallel(tasks_, [&](int task) {
      scan(call, splits_columns_ ? Range{0, around_.outer} : share_of(around_.outer, task, tasks_),
           splits_columns_ ? share_of(around_.inner, task, tasks_, kMaxLanes) : Range{0, around_.inner});
    });
  }

 protected:
  virtual void scan(const KernelCall& call, Range items, Range columns) const = 0;

  const Simd& simd_;
  AroundAxis around_;

 private:
  bool splits_columns_;
  int tasks_;
};

class PositionKernel final : public AxisScan {
 public:
  PositionKernel(const Target& target, const Node& node, const Reduce& op)
      : AxisScan(target, node, op.axes[0]), sign_(op.kind == ReduceKind::arg_max ? 1 : -1) {
    phases = {{std::string(op.name())}};
  }

 private:
  void scan(const KernelCall& call, Range items, Range columns) const override {
    const auto [outer, length, inner] = around_;
    const float* in = call.inputs[0].as<float>() + items.begin * length * inner + columns.begin;
    int64_t* out = call.outputs[0].as<int64_t>() + items.begin * inner + columns.begin;
    if (inner == 1) return simd_.best_of_rows({in, length, out, 1, items.size(), length}, sign_);
    for (int64_t item = 0; item < items.size(); ++item, in += length * inner, out += inner)
      simd_.best_of_columns({in, inner, out, 0, length, columns.size()}, sign_);
  }

  float sign_;
};

class RunningSumKernel final : public AxisScan {
 public:
  RunningSumKernel(const Target& target, const Node& node, int axis) : AxisScan(target, node, axis) {
    phases = {{"running_sum"}};
  }

 private:
  void scan(const KernelCall& call, Range items, Range columns) const override {
    const auto [outer, length, inner] = around_;
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t first = item * length * inner + columns.begin;
      const float* in = call.inputs[0].as<float>() + first;
      float* out = call.outputs[0].as<float>() + first;
      if (inner > 1) simd_.add_up_columns({in, inner, out, inner, length, columns.size()});
      double sum = 0;
      for (int64_t i = 0; inner == 1 && i < length; ++i) out[i] = static_cast<float>(sum += in[i]);
    }
  }
};

}  // namespace

KernelPtr scan_kernel(const Target& target, const Node& node) {
  if (node.input(0).dtype() != DType::f32) return nullptr;
  if (const auto* op = node.as<ArgSort>(); op != nullptr && node.input(0).dim(-1) <= UINT32_MAX)
    return std::make_shared<TopKernel>(target, node, *op);
  if (const auto* op = node.as<Reduce>();
      op != nullptr && op->kind >= ReduceKind::arg_max && node.input(0).dim(op->axes[0]) <= INT32_MAX)
    return std::make_shared<PositionKernel>(target, node, *op);
  const auto* op = node.as<Cumulative>();
  return op != nullptr && op->kind == CumulativeKind::sum ? std::make_shared<RunningSumKernel>(target, node, op->axis)
                                                          : nullptr;
}

}  // namespace dunnock::cpu
