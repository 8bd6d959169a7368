// Top-k and running sums of floats.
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
      : length_(node.input(0).dim(-1)),
        count_(op.count),
        rows_(node.output().elements() / count_),
        sign_(op.descending ? 1 : -1),
        tasks_(target.tasks_for(static_cast<double>(rows_ * (length_ + 64 * count_)), rows_)) {
    phases = {{"top_k"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(rows_, task, tasks_);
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

  int64_t length_;
  int64_t count_;
  int64_t rows_;
  float sign_;
  int tasks_;
};

// The sums are doubles, since their errors would grow along the axis.
class RunningSumKernel final : public Kernel {
 public:
  RunningSumKernel(const Target& target, const Node& node, int axis)
      : around_(node.output().shape(), axis),
        tasks_(target.tasks_for(static_cast<double>(node.output().elements()), around_.outer)) {
    phases = {{"running_sum"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(around_.outer, task, tasks_);
      for (int64_t item = share.begin; item < share.end; ++item) {
        const float* in = call.inputs[0].as<float>() + item * around_.length * around_.inner;
        float* out = call.outputs[0].as<float>() + item * around_.length * around_.inner;
        int64_t first = 0;
        for (; first + kColumns <= around_.inner; first += kColumns) add_up<kColumns>(in + first, out + first);
        for (; first < around_.inner; ++first) add_up<1>(in + first, out + first);
      }
    });
  }

 private:
  static constexpr int kColumns = 16;

  template <int kCount>
  void add_up(const float* __restrict in, float* __restrict out) const {
    double sums[kCount] = {};
    for (int64_t left = around_.length, pitch = around_.inner; left > 0; --left, in += pitch, out += pitch) {
      for (int i = 0; i < kCount; ++i) out[i] = static_cast<float>(sums[i] += in[i]);
    }
  }

  AroundAxis around_;
  int tasks_;
};

}  // namespace

KernelPtr scan_kernel(const Target& target, const Node& node) {
  if (node.input(0).dtype() != DType::f32) return nullptr;
  if (const auto* op = node.as<ArgSort>(); op != nullptr && node.input(0).dim(-1) <= UINT32_MAX)
    return std::make_shared<TopKernel>(target, node, *op);
  const auto* op = node.as<Cumulative>();
  return op != nullptr && op->kind == CumulativeKind::sum ? std::make_shared<RunningSumKernel>(target, node, op->axis)
                                                          : nullptr;
}

}  // namespace dunnock::cpu
