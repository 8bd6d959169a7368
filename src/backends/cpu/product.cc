// Products whose right-hand side is computed, and so is packed during the run.
#include <numeric>

#include "backends/cpu/kernels.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/stack.h"
#include "ops/matmul.h"

namespace dunnock::cpu {
namespace {

class BatchedProduct final : public Kernel {
 public:
  BatchedProduct(const Target& target, const Node& node)
      : simd_(target.simd()),
        transposed_(node.as<MatMul>()->transpose_b),
        has_bias_(node.input(2)),
        columns_(node.output().dim(-1)),
        panels_(simd_, node.input(0).dim(-1), columns_),
        stack_(node) {
    const double flops = 2.0 * static_cast<double>(node.output().elements()) * static_cast<double>(panels_.depth());
    tasks_ = target.tasks_for(target.arithmetic_cycles(flops), stack_.rows());
    scratch_tasks = tasks_;
    if (reads_matrix_once(node)) each_term_.resize(panels_.depth());
    std::ranges::iota(each_term_, 0);
    task_scratch_bytes = each_term_.empty() ? panels_.floats() * kFloatBytes : 0;
    inputs = {{true, false}, {true, false}};
    output_any_pitch = true;
    phases = {{"matmul", flops}};
  }

  void run(const KernelCall& call) const override {
    const Operand& a = call.inputs[0];
    const Operand& b = call.inputs[1];
    const Operand& c = call.outputs[0];
    call.in_parallel(tasks_, [&](int task) {
      float* packed = call.scratch_of<float>(task);
      stack_.for_each_matrix(task, tasks_, [&](const MatrixStack::Share& share) {
        const int64_t b_rows = transposed_ ? columns_ : panels_.depth();
        const float* matrix = b.as<float>() + share.b_matrix * b_rows * b.pitch;
        if (each_term_.empty()) panels_.pack(simd_, matrix, b.pitch, transposed_, packed);
        for (int64_t row = 0; row < share.rows; row += kRowsPerBlock) {
          const int64_t count = std::min(kRowsPerBlock, share.rows - row);
          const float* left = a.as<float>() + (share.a_row + row) * a.pitch;
          float* out = c.as<float>() + (share.c_row + row) * c.pitch;
          each_term_.empty() ? multiply(simd_, {left, a.pitch}, panels_, packed, count, out, c.pitch)
                             : read_once(left, matrix, b.pitch, out);
          if (has_bias_)
            simd_.map_function(MapOp::add)(
                {{{out, c.pitch}, {call.inputs[2].as<float>()}}, out, c.pitch, count, columns_});
        }
      });
    });
  }

 private:
  void read_once(const float* row, const float* matrix, int64_t pitch, float* out) const {
    const int64_t depth = panels_.depth();
    if (transposed_) return simd_.dots({matrix, pitch, nullptr, nullptr, row, out, 1, columns_, depth, 1}, depth);
    simd_.blend({{matrix, pitch, out, 0, 1, columns_}, each_term_.data(), row, depth});
  }

  const Simd& simd_;
  bool transposed_;
  bool has_bias_;
  int64_t columns_;
  Panels panels_;
  MatrixStack stack_;
  std::vector<int32_t> each_term_;  // Empty if the matrix is packed.
  int tasks_;
};

}  // namespace

KernelPtr product_kernel(const Target& target, const Node& node) {
  const bool fits = node.as<MatMul>() && node.output().dtype() == DType::f32;
  return fits ? std::make_shared<BatchedProduct>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
