// Softmax of bytes, through a table of their weights.
#include "backends/cpu/integer_instruction.h"
#include "backends/cpu/kernels.h"
#include "ops/integer_layers.h"

namespace dunnock::cpu {
namespace {

class ByteSoftmaxKernel final : public Kernel {
 public:
  ByteSoftmaxKernel(const Target& target, const Node& node, const IntegerSoftmax& op)
      : simd_(target.simd()),
        columns_(node.output().dim(-1)),
        rows_(node.output().elements() / columns_),
        flip_(flip_for(node.input(0).dtype())),
        scale_(op.output.scale),
        parameters_{{{0, 0, 1}}, rounding_for(op.output)} {
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = op.weight(255 - static_cast<int64_t>(i));
    scratch_tasks = target.tasks_for(2.0 * static_cast<double>(rows_ * columns_), rows_);
    task_scratch_bytes = columns_ * 4;
    phases = {{"int8_softmax"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(scratch_tasks, [&](int task) {
      const Range rows = share_of(rows_, task, scratch_tasks);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        run_row(call.inputs[0].as<uint8_t>() + row * columns_, call.outputs[0].data + row * columns_,
                call.scratch_of<int32_t>(task));
      }
    });
  }

 private:
  void run_row(const uint8_t* in, std::byte* out, int32_t* __restrict weights) const {
    const int64_t columns = columns_;
    const uint8_t flip = flip_;
    uint8_t largest = 0;
    for (int64_t i = 0; i < columns; ++i) largest = std::max<uint8_t>(largest, in[i] ^ flip);
    const int32_t* table = weights_.data() + 255 - largest;
    for (int64_t i = 0; i < columns; ++i) weights[i] = table[in[i] ^ flip];
    uint64_t total = 0;
    for (int64_t i = 0; i < columns; ++i) total += static_cast<uint32_t>(weights[i]);
    const IntegerParameters factor = {{{0, 0, 1 / (static_cast<float>(total) * scale_)}}};
    simd_.dequantize[2]({{{weights}}, weights, 0, 1, columns, 0, 0, &factor});
    simd_.quantize[0]({{{weights}}, out, 0, 1, columns, 0, 0, &parameters_});
  }

  const Simd& simd_;
  int64_t columns_;
  int64_t rows_;
  uint8_t flip_;
  float scale_;
  IntegerParameters parameters_;
  std::array<int32_t, 256> weights_{};  // The last is that of the largest entry.
};

}  // namespace

KernelPtr integer_softmax_kernel(const Target& target, const Node& node) {
  const auto* op = node.as<IntegerSoftmax>();
  return op != nullptr ? std::make_shared<ByteSoftmaxKernel>(target, node, *op) : nullptr;
}

}  // namespace dunnock::cpu
