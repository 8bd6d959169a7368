// Reductions over neighbouring axes, and softmax and norms over the last axis.
#include "backends/cpu/kernels.h"
#include "core/axes.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace dunnock::cpu {
namespace {

// Long reductions are cut into chunks of about this many floats, whatever the number of threads. That lets threads
// share them, keeps each in the first-level cache, and limits the growth of rounding errors.
constexpr int64_t kChunkFloats = 8192;
constexpr int64_t kMinChunkRows = 32;

// [outer, length, inner] to [outer, inner].
class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Target& target, const Node& node, const Reduce& op, bool squares)
      : simd_(target.simd()),
        fold_(op.kind == ReduceKind::max   ? FoldOp::max
              : op.kind == ReduceKind::min ? FoldOp::min
                                           : FoldOp::sum),
        first_fold_(squares ? FoldOp::squares : fold_) {
    const Shape& shape = node.input(0).shape();
    const auto end = static_cast<int>(op.axes.back()) + 1;
    outer_ = shape.product(0, static_cast<int>(op.axes[0]));
    inner_ = shape.product(end, shape.size());
    length_ = shape.product() / (outer_ * inner_);
    divisor_ = op.kind == ReduceKind::mean ? static_cast<float>(length_) : 1;
    chunks_ = std::max<int64_t>(length_ / std::max(kChunkFloats / inner_, kMinChunkRows), 1);
    if (chunks_ > 1) scratch_bytes = outer_ * chunks_ * inner_ * kFloatBytes;
    splits_inner_ = outer_ * chunks_ < target.threads() && inner_ > 1;
    tasks_ = target.tasks_for(target.streaming_cycles(static_cast<double>(shape.product())),
                              splits_inner_ ? ceil_div(inner_, kMaxLanes) : outer_ * chunks_);
    phases = {{std::string(op.name())}};
  }

  void run(const KernelCall& call) const override {
    const float* in = call.inputs[0].as<float>();
    float* out = call.outputs[0].as<float>();
    float* partial = chunks_ > 1 ? reinterpret_cast<float*>(call.scratch) : out;
    call.in_parallel(tasks_, [&](int task) {
      const Range items = splits_inner_ ? Range{0, outer_ * chunks_} : share_of(outer_ * chunks_, task, tasks_);
      const Range columns = splits_inner_ ? share_of(inner_, task, tasks_, kMaxLanes) : Range{0, inner_};
      if (inner_ == 1 && chunks_ == 1) {
        return simd_.fold_rows(
            first_fold_, {in + items.begin * length_, length_, out + items.begin, 1, items.size(), length_}, divisor_);
      }
      for (int64_t item = items.begin; item < items.end; ++item) {
        const Range rows = share_of(length_, item % chunks_, chunks_);
        fold(first_fold_, in + (item / chunks_ * length_ + rows.begin) * inner_, rows.size(), partial + item * inner_,
             columns, chunks_ > 1 ? 1 : divisor_);
      }
    });
    for (int64_t i = 0; chunks_ > 1 && i < outer_; ++i)
      fold(fold_, partial + i * chunks_ * inner_, chunks_, out + i * inner_, {0, inner_}, divisor_);
  }

 private:
  void fold(FoldOp op, const float* in, int64_t rows, float* out, Range columns, float divisor) const {
    if (inner_ == 1) return simd_.fold_rows(op, {in, 0, out, 0, 1, rows}, divisor);
    simd_.fold_columns(op, {in + columns.begin, inner_, out + columns.begin, 0, rows, columns.size()}, divisor);
  }

  const Simd& simd_;
  FoldOp fold_;
  FoldOp first_fold_;  // Of the input, and not of partial results.
  int64_t outer_;
  int64_t length_;
  int64_t inner_;
  int64_t chunks_;
  float divisor_;
  bool splits_inner_;
  int tasks_;
};

class RowKernel final : public Kernel {
 public:
  RowKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        op_(node.shared_op()),
        vectors_(node.inputs().size() - 1),
        columns_(node.output().dim(-1)),
        rows_(node.output().elements() / columns_) {
    tasks_ = target.tasks_for(static_cast<double>(rows_ * (30 + ceil_div(columns_, simd_.lanes) * 6)), rows_);
    inputs = {{true, true}};
    output_any_pitch = true;
    phases = {{std::string(op_->name())}};
  }

  void run(const KernelCall& call) const override {
    const Operand& in = call.inputs[0];
    const Operand& out = call.outputs[0];
    const auto vector = [&](size_t index) {
      return index <= vectors_ ? call.inputs[index].as<const float>() : nullptr;
    };
    call.in_parallel(tasks_, [&](int task) {
      const Range rows = share_of(rows_, task, tasks_);
      const Rows matrix = {in.as<float>() + rows.begin * in.pitch,
                           in.pitch,
                           out.as<float>() + rows.begin * out.pitch,
                           out.pitch,
                           rows.size(),
                           columns_};
      if (const auto* norm = op_->as<Normalize>())
        return simd_.normalize(matrix, {norm->epsilon, norm->centered, vector(1), vector(2)});
      simd_.softmax(matrix, {.logarithmic = op_->as<Softmax>()->logarithmic});
    });
  }

 private:
  const Simd& simd_;
  OpPtr op_;
  size_t vectors_;
  int64_t columns_;
  int64_t rows_;
  int tasks_;
};

}  // namespace

bool has_row_kernel(const Node& composite) {
  const int axis = composite.as<Softmax>()     ? composite.as<Softmax>()->axis
                   : composite.as<Normalize>() ? composite.as<Normalize>()->axis
                                               : -2;
  return axis == composite.output().rank() - 1 && composite.output().dtype() == DType::f32;
}

static KernelPtr fold_kernel(const Target& target, const Node& node, bool squares) {
  const auto* op = node.as<Reduce>();
  const bool fits = op != nullptr && op->kind <= (squares ? ReduceKind::mean : ReduceKind::min) &&
                    node.output().dtype() == DType::f32 && are_neighbours(op->axes);
  return fits ? std::make_shared<ReduceKernel>(target, node, *op, squares) : nullptr;
}

KernelPtr reduction_kernel(const Target& target, const Node& node) {
  return has_row_kernel(node) ? std::make_shared<RowKernel>(target, node) : fold_kernel(target, node, false);
}

KernelPtr square_sum_kernel(const Target& target, const Node& node) {
  return fold_kernel(target, node, true);
}

}  // namespace dunnock::cpu
