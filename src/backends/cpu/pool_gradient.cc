// The gradient of max pooling over one or two axes.
#include <utility>
#include "backends/cpu/convolution.h"
#include "backends/cpu/kernels.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

class MaxPoolGradientKernel final : public Kernel {
 public:
  MaxPoolGradientKernel(const Target& target, const Node& node) : simd_(target.simd()), g_(node) {
    scratch_tasks = target.tasks_for(3 * target.arithmetic_cycles(g_.flops()), g_.in.batch);
    task_scratch_bytes = 2 * g_.y.size * static_cast<int64_t>(sizeof(float*));
    phases = {{"max_pool_gradient"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(scratch_tasks, [&](int task) {
      const Range images = share_of(g_.in.batch, task, scratch_tasks);
      for (int64_t image = images.begin; image < images.end; ++image)
        run_image(call, image, call.scratch_of<float*>(task));
    });
  }

 private:
  // Each row of the result is cleared just before its first window, while it can stay in the cache.
  void run_image(const KernelCall& call, int64_t image, float** rows) const {
    const int64_t channels = g_.in.channels;
    const auto row_of = [&](const Operand& x, const Extent& extent, int64_t y) {
      return x.as<float>() + (image * extent.height + y) * extent.width * channels;
    };
    int64_t cleared = 0;
    for (int64_t y = 0; y < g_.out.height; ++y) {
      const int64_t end = y + 1 < g_.out.height ? g_.input_rows({y, y + 1}).end : g_.in.height;
      std::fill(row_of(call.outputs[0], g_.in, std::exchange(cleared, end)), row_of(call.outputs[0], g_.in, end), 0);
      const Range taps = g_.y.taps_within(y, {0, g_.in.height});
      for (int64_t i = 0; i < taps.size(); ++i) {
        rows[i] = row_of(call.inputs[0], g_.in, g_.y.position(y, taps.begin + i));
        rows[g_.y.size + i] = row_of(call.outputs[0], g_.in, g_.y.position(y, taps.begin + i));
      }
      simd_.max_pool_gradient({.rows = rows,
                               .row_count = taps.size(),
                               .in_pitch = channels,
                               .in_width = g_.in.width,
                               .size = g_.x.size,
                               .stride = g_.x.stride,
                               .dilation = g_.x.dilation,
                               .pad = g_.x.pad_before,
                               .out = row_of(call.inputs[1], g_.out, y),
                               .out_pitch = channels,
                               .out_width = g_.out.width,
                               .channels = channels},
                              rows + g_.y.size);
    }
  }

  const Simd& simd_;
  ConvGeometry g_;
};

}  // namespace

KernelPtr pool_gradient_kernel(const Target& target, const Node& node) {
  return node.as<MaxPoolGradient>() && node.output().rank() <= 4 ? std::make_shared<MaxPoolGradientKernel>(target, node)
                                                                 : nullptr;
}

}  // namespace dunnock::cpu
