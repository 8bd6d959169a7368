// Quantisation to a grid that is fitted to the data on each run.
#include <cfloat>
#include <cmath>

#include "backends/cpu/integer_instruction.h"
#include "backends/cpu/kernels.h"

namespace dunnock::cpu {
namespace {

class DynamicQuantizeKernel final : public Kernel {
 public:
  DynamicQuantizeKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        symmetric_(node.as<DynamicQuantize>()->symmetric),
        grids_(node.output(1).elements()),
        length_(node.output().elements() / grids_),
        tasks_(target.tasks_for(4.0 * static_cast<double>(grids_ * length_) / simd_.lanes,
                                grids_ > 1 ? grids_ : length_ / kCacheLine)) {
    scratch_bytes = tasks_ * kCacheLine;
    phases = {{"dynamic_quantize"}};
  }

  void run(const KernelCall& call) const override {
    const float* in = call.inputs[0].as<float>();
    if (grids_ > 1 || tasks_ == 1) {
      call.in_parallel(tasks_, [&](int task) {
        const Range share = tasks_ > 1 ? share_of(grids_, task, tasks_) : Range{0, grids_};
        for (int64_t grid = share.begin; grid < share.end; ++grid) {
          float bounds[2];
          simd_.find_range(in + grid * length_, length_, bounds);
          quantize(call, {grid * length_, (grid + 1) * length_}, fit(call, grid, bounds));
        }
      });
      return;
    }
    // The bounds of each task lie in a cache line of their own, among zeros.
    auto* partial = reinterpret_cast<float*>(call.scratch);
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(length_, task, tasks_, kCacheLine);
      std::fill_n(partial + task * kLineFloats, kLineFloats, 0.0f);
      simd_.find_range(in + share.begin, share.size(), partial + task * kLineFloats);
    });
    float bounds[2];
    simd_.find_range(partial, tasks_ * kLineFloats, bounds);
    const IntegerParameters grid = fit(call, 0, bounds);
    call.in_parallel(tasks_, [&](int task) { quantize(call, share_of(length_, task, tasks_, kCacheLine), grid); });
  }

 private:
  IntegerParameters fit(const KernelCall& call, int64_t grid, const float* bounds) const {
    const float step = symmetric_ ? std::max(-bounds[0], bounds[1]) / 127 : (bounds[1] - bounds[0]) / 255;
    const float scale = step < FLT_MIN ? 1 : step;
    const float steps = symmetric_ ? 128 : -bounds[0] / scale;
    const int32_t zero = steps > 0 ? static_cast<int32_t>(std::lrint(std::min(steps, 255.0f))) : 0;
    call.outputs[1].as<float>()[grid] = scale;
    call.outputs[2].as<uint8_t>()[grid] = static_cast<uint8_t>(zero);
    return {{{0, 0, scale}}, {zero, 0, 255, 0}};
  }

  void quantize(const KernelCall& call, Range part, const IntegerParameters& grid) const {
    simd_.quantize[0]({{{call.inputs[0].as<float>() + part.begin}},
                       call.outputs[0].data + part.begin,
                       0,
                       1,
                       part.size(),
                       0,
                       0,
                       &grid});
  }

  const Simd& simd_;
  bool symmetric_;
  int64_t grids_;
  int64_t length_;
  int tasks_;
};

}  // namespace

KernelPtr dynamic_quantize_kernel(const Target& target, const Node& node) {
  return node.as<DynamicQuantize>() ? std::make_shared<DynamicQuantizeKernel>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
