// Uniform random numbers, as dropout needs them.
#include "ops/random.h"

#include "backends/cpu/kernels.h"

namespace dunnock::cpu {
namespace {

class UniformKernel final : public Kernel {
 public:
  UniformKernel(const Target& target, const Random& op, bool has_parts)
      : simd_(target.simd()),
        op_(op),
        has_parts_(has_parts),
        count_(op.shape.product()),
        tasks_(target.tasks_for(static_cast<double>(count_) / 2, count_)) {
    phases = {{"random"}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const int64_t before = has_parts_ ? call.inputs[0].as<int64_t>()[1] * count_ : 0;
      const Range own = share_of(count_, task, tasks_, kMaxLanes);
      const Range share = {before + own.begin, before + own.end};
      for (int64_t first = share.begin, end = 0; first < share.end; first = end) {
        end = std::min(round_up(first + 1, 1 << Random::kStretchBits), share.end);
        simd_.uniform(op_.key(*call.inputs[0].as<int64_t>(), first).data(), static_cast<uint32_t>(first),
                      call.outputs[0].as<float>() + (first - before), end - first);
      }
    });
  }

 private:
  const Simd& simd_;
  RandomAttributes op_;
  bool has_parts_;
  int64_t count_;
  int tasks_;
};

}  // namespace

KernelPtr random_kernel(const Target& target, const Node& node) {
  const auto* op = node.as<Random>();
  return op != nullptr && !op->is_normal ? std::make_shared<UniformKernel>(target, *op, node.input(0).elements() > 1)
                                         : nullptr;
}

}  // namespace dunnock::cpu
