// Uniform random numbers, as dropout needs them.
#include "ops/random.h"

#include "backends/cpu/kernels.h"

namespace dunnock::cpu {
namespace {

class UniformKernel final : public Kernel {
 public:
  UniformKernel(const Target& target, const Random& op)
      : simd_(target.simd()),
        op_(op),
        count_(op.shape.product()),
        tasks_(target.tasks_for(static_cast<double>(count_) / 2, count_)) {
    phases = {{"random"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(count_, task, tasks_, kMaxLanes);
      for (int64_t first = share.begin, end = 0; first < share.end; first = end) {
        end = std::min(round_up(first + 1, 1 << Random::kStretchBits), share.end);
        simd_.uniform(op_.key(*call.inputs[0].as<int64_t>(), first).data(), static_cast<uint32_t>(first),
                      call.outputs[0].as<float>() + first, end - first);
      }
    });
  }

 private:
  const Simd& simd_;
  RandomAttributes op_;
  int64_t count_;
  int tasks_;
};

}  // namespace

KernelPtr random_kernel(const Target& target, const Node& node) {
  const auto* op = node.as<Random>();
  return op != nullptr && !op->is_normal ? std::make_shared<UniformKernel>(target, *op) : nullptr;
}

}  // namespace dunnock::cpu
