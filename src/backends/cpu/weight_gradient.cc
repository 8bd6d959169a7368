// Shares a weight gradient between threads: by output channels, and by chunks of pixels with partial sums of their own.
#include "backends/cpu/weight_gradient.h"

#include <bit>

#include "backends/cpu/kernels.h"
#include "backends/cpu/stack.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

constexpr int64_t kMaxChunks = 8;
// The partial sums of all chunks together.
constexpr int64_t kMaxPartialFloats = 1 << 19;
// With fewer pixels, a chunk would spend its time on its partial sums.
constexpr int64_t kMinChunkPixels = 512;

std::unique_ptr<WeightSums> choose_sums(Target& target, const ConvGeometry& g) {
  if (g.is_depthwise()) return depthwise_weight_sums(target, g);
  std::unique_ptr<WeightSums> sums = winograd_weight_sums(target, g);
  return sums ? std::move(sums) : direct_weight_sums(target, g);
}

class WeightGradientKernel final : public Kernel {
 public:
  WeightGradientKernel(Target& target, const Node& node)
      : simd_(target.simd()),
        g_(node),
        sums_(choose_sums(target, g_)),
        weights_(node.output().elements()),
        has_bias_(!node.uses(1).empty()),
        partial_pitch_(round_up(weights_ + g_.out.channels, kMaxLanes)) {
    // The number of chunks does not depend on the threads, so neither do the bits.
    const int64_t most = std::min(
        {kMaxChunks, sums_->units, kMaxPartialFloats / weights_, g_.out.batch * g_.out.pixels() / kMinChunkPixels});
    chunks_ = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
    const double cycles =
        target.arithmetic_cycles(g_.flops()) + target.streaming_cycles(static_cast<double>(node.input(1).elements()));
    scratch_tasks = target.tasks_for(cycles, chunks_ * sums_->parts);
    task_scratch_bytes = sums_->scratch_floats * kFloatBytes;
    scratch_bytes = chunks_ > 1 ? chunks_ * partial_pitch_ * kFloatBytes : 0;
    adding_tasks_ = target.tasks_for(target.streaming_cycles(static_cast<double>(chunks_ * weights_)), scratch_tasks);
    inputs.assign(2, {true, false});
    phases = {{sums_->name, g_.flops()}};
    weights = target.take_weights();
  }

  void run(const KernelCall& call) const override {
    const auto image = [](const Operand& operand, const Extent& extent) {
      return Image{operand.data, operand.pitch, operand.pitch * extent.width, extent.width, 0, false, sizeof(float)};
    };
    auto* partials = reinterpret_cast<float*>(call.scratch);
    float* result = call.outputs[0].as<float>();
    float* bias = call.outputs[1].as<float>();
    call.in_parallel(scratch_tasks, [&](int task) {
      for_each_matrix(chunks_, sums_->parts, task, scratch_tasks, [&](int64_t chunk, Range parts) {
        float* own = partials + chunk * partial_pitch_;
        sums_->run({image(call.inputs[0], g_.in), image(call.inputs[1], g_.out), share_of(sums_->units, chunk, chunks_),
                    parts, chunks_ > 1 ? own : result,
                    !has_bias_    ? nullptr
                    : chunks_ > 1 ? own + weights_
                                  : bias,
                    call.scratch_of<float>(task)});
      });
    });
    if (chunks_ == 1) return;
    call.in_parallel(adding_tasks_, [&](int task) {
      const Range share = share_of(weights_, task, adding_tasks_, kMaxLanes);
      simd_.fold_columns(FoldOp::sum,
                         {partials + share.begin, partial_pitch_, result + share.begin, 0, chunks_, share.size()}, 1);
    });
    if (has_bias_)
      simd_.fold_columns(FoldOp::sum, {partials + weights_, partial_pitch_, bias, 0, chunks_, g_.out.channels}, 1);
  }

 private:
  const Simd& simd_;
  ConvGeometry g_;
  std::unique_ptr<WeightSums> sums_;
  int64_t weights_;
  bool has_bias_;
  int64_t partial_pitch_;
  int64_t chunks_;
  int adding_tasks_;
};

}  // namespace

KernelPtr weight_gradient_kernel(Target& target, const Node& node) {
  const bool fits = node.as<WeightGradient>() && node.output().dtype() == DType::f32 && node.input(0).rank() <= 4;
  return fits ? std::make_shared<WeightGradientKernel>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
