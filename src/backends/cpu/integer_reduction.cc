// Sums of narrow integers, and the search for the best entry along an axis.
#include <cmath>

#include "backends/cpu/integer_instruction.h"
#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "ops/integer_layers.h"
#include "ops/reduce.h"

namespace dunnock::cpu {
namespace {

// Columns at a time, whose partial results stay in the first-level cache.
constexpr int64_t kBlockColumns = 1024;
constexpr int64_t kBlockRows = 64;

// [outer, length, inner] to [outer, inner], shared out by the outer index.
class AxisKernel : public Kernel {
 public:
  AxisKernel(const Target& target, const Node& node, const Dims& axes) : simd_(target.simd()) {
    const Shape& shape = node.input(0).shape();
    outer_ = shape.product(0, static_cast<int>(axes[0]));
    inner_ = shape.product(static_cast<int>(axes.back()) + 1, shape.size());
    length_ = shape.product() / (outer_ * inner_);
    tasks_ = target.tasks_for(target.streaming_cycles(static_cast<double>(shape.product())), outer_);
    phases = {{std::string(node.op().name())}};
  }

  void run(const KernelCall& call) const final {
    call.in_parallel(tasks_, [&](int task) { reduce(call, share_of(outer_, task, tasks_)); });
  }

 protected:
  virtual void reduce(const KernelCall& call, Range items) const = 0;

  const Simd& simd_;
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int tasks_;
};

template <class T>
class SumKernel final : public AxisKernel {
 public:
  SumKernel(const Target& target, const Node& node, const IntegerSum& op)
      : AxisKernel(target, node, op.axes), zero_(op.zero) {}

 private:
  void reduce(const KernelCall& call, Range items) const override {
    for (int64_t item = items.begin; item < items.end; ++item) {
      const T* in = call.inputs[0].as<T>() + item * length_ * inner_;
      int32_t* out = call.outputs[0].as<int32_t>() + item * inner_;
      const int64_t done = sizeof(T) == 1 ? add_bytes(reinterpret_cast<const uint8_t*>(in), out) : 0;
      if (done == 0) std::fill_n(out, inner_, 0);
      for (int64_t row = done; row < length_; ++row) {
        for (int64_t i = 0; i < inner_; ++i) out[i] += in[row * inner_ + i] - zero_;
      }
    }
  }

  // Narrow rows are taken several at a time, to fill the vectors. Returns the number of rows that it added.
  int64_t add_bytes(const uint8_t* in, int32_t* out) const {
    const int64_t together = std::max<int64_t>(4 * int64_t{kMaxLanes} / inner_, 1);
    const int64_t rows = length_ / together;
    const uint8_t flip = std::is_signed_v<T> ? 0x80 : 0;
    int32_t partial[4 * kMaxLanes] = {};
    int32_t* sums = together > 1 ? partial : out;
    const int64_t columns = together * inner_;
    std::fill_n(out, inner_, static_cast<int32_t>(-(zero_ + flip) * rows * together));
    for (int64_t row = 0; row < rows; row += kBlockRows)
      simd_.sum_columns({in + row * columns, columns, sums, 0, std::min(kBlockRows, rows - row), columns}, flip);
    for (int64_t i = 0; together > 1 && i < columns; ++i) out[i % inner_] += partial[i];
    return rows * together;
  }

  int32_t zero_;
};

// The best entry or its position.
template <class T, bool kLargest>
class BestKernel final : public AxisKernel {
 public:
  BestKernel(const Target& target, const Node& node, const Reduce& op)
      : AxisKernel(target, node, op.axes), gives_position_(op.kind >= ReduceKind::arg_max) {}

 private:
  void reduce(const KernelCall& call, Range items) const override {
    const T* in = call.inputs[0].as<T>();
    auto* positions = call.outputs[0].as<int64_t>();
    if (sizeof(T) == 1 && gives_position_ && inner_ == 1 && length_ < 1 << kArgMaxBits) {
      const auto flip = static_cast<uint8_t>((std::is_signed_v<T> ? 0x80 : 0) ^ (kLargest ? 0 : 0xff));
      return simd_.arg_max_rows({reinterpret_cast<const uint8_t*>(in) + items.begin * length_, length_,
                                 positions + items.begin, 1, items.size(), length_},
                                flip);
    }
    for (int64_t item = items.begin; item < items.end; ++item) {
      for (int64_t first = 0; first < inner_; first += kBlockColumns) {
        const int64_t count = std::min(kBlockColumns, inner_ - first);
        T best[kBlockColumns];
        int32_t where[kBlockColumns];
        search(in + item * length_ * inner_ + first, count, best, where);
        gives_position_ ? void(std::copy_n(where, count, positions + item * inner_ + first))
                        : void(std::copy_n(best, count, call.outputs[0].as<T>() + item * inner_ + first));
      }
    }
  }

  void search(const T* in, int64_t count, T* __restrict best, int32_t* __restrict where) const {
    std::copy_n(in, count, best);
    std::fill_n(where, count, 0);
    for (int32_t row = 1; row < length_; ++row) {
      const T* line = in + row * inner_;
      for (int64_t i = 0; i < count; ++i) {
        const bool is_better = kLargest ? line[i] > best[i] : line[i] < best[i];
        where[i] = is_better ? row : where[i];
        best[i] = is_better ? line[i] : best[i];
      }
    }
  }

  bool gives_position_;
};

template <class T>
KernelPtr best_kernel(const Target& target, const Node& node, const Reduce& op) {
  if (op.kind == ReduceKind::max || op.kind == ReduceKind::arg_max)
    return std::make_shared<BestKernel<T, true>>(target, node, op);
  return std::make_shared<BestKernel<T, false>>(target, node, op);
}

}  // namespace

bool can_reduce_integers(const Node& composite) {
  return composite.as<IntegerSum>() && are_neighbours(composite.as<IntegerSum>()->axes);
}

KernelPtr integer_reduction_kernel(const Target& target, const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (const auto* op = node.as<IntegerSum>(); op != nullptr && can_reduce_integers(node)) {
    if (dtype == DType::i8) return std::make_shared<SumKernel<int8_t>>(target, node, *op);
    if (dtype == DType::u8) return std::make_shared<SumKernel<uint8_t>>(target, node, *op);
    if (dtype == DType::i16) return std::make_shared<SumKernel<int16_t>>(target, node, *op);
    return std::make_shared<SumKernel<uint16_t>>(target, node, *op);
  }
  const auto* op = node.as<Reduce>();
  const bool fits = op != nullptr && op->kind >= ReduceKind::max && op->kind != ReduceKind::product &&
                    are_neighbours(op->axes) && node.input(0).elements() / node.output().elements() <= INT32_MAX;
  if (!fits) return nullptr;
  if (is_byte(dtype))
    return dtype == DType::i8 ? best_kernel<int8_t>(target, node, *op) : best_kernel<uint8_t>(target, node, *op);
  return dtype == DType::i16 ? best_kernel<int16_t>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
