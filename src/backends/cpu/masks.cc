// Masks with one bit for each element.
#include "backends/cpu/kernels.h"
#include "ops/gradients.h"

namespace dunnock::cpu {
namespace {

// So that two tasks share no cache line of the mask.
constexpr int64_t kShareUnit = 8 * kCacheLine;

class MaskKernel final : public Kernel {
 public:
  MaskKernel(const Target& target, const Node& node)
      : simd_(target.simd()),
        op_(node.shared_op()),
        count_(node.input(0).elements()),
        tasks_(target.tasks_for(target.streaming_cycles(static_cast<double>(count_)), count_ / kShareUnit)) {
    inputs = {{false, node.as<Masked>() != nullptr}};
    phases = {{std::string(op_->name())}};
  }

  void run(const KernelCall& call) const override {
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(count_, task, tasks_, kShareUnit);
      const float* in = call.inputs[0].as<float>() + share.begin;
      if (const auto* op = op_->as<ClampMask>()) {
        simd_.clamp_mask(in, static_cast<float>(op->a), static_cast<float>(op->b),
                         call.outputs[0].as<uint8_t>() + share.begin / 8, share.size());
      } else {
        simd_.masked(in, call.inputs[1].as<uint8_t>() + share.begin / 8, call.outputs[0].as<float>() + share.begin,
                     share.size());
      }
    });
  }

 private:
  const Simd& simd_;
  OpPtr op_;
  int64_t count_;
  int tasks_;
};

}  // namespace

KernelPtr mask_kernel(const Target& target, const Node& node) {
  return node.as<ClampMask>() || node.as<Masked>() ? std::make_shared<MaskKernel>(target, node) : nullptr;
}

}  // namespace dunnock::cpu
