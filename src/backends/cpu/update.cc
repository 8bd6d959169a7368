// One step of an optimiser, in one pass over a weight and its moments.
#include "ops/update.h"

#include <cmath>

#include "backends/cpu/kernels.h"

namespace dunnock::cpu {
namespace {

class UpdateKernel final : public Kernel {
 public:
  UpdateKernel(const Target& target, const Node& node, const Update& op)
      : simd_(target.simd()),
        op_(op),
        count_(node.input(0).elements()),
        tasks_(target.tasks_for(target.streaming_cycles(static_cast<double>(count_ * (2 + 2 * op.moments()))),
                                count_ / kMaxLanes)) {
    phases = {{std::string(op.name())}};
  }

  void run(const KernelCall& call) const override {
    const Operand* rest = call.inputs + 1 + op_.moments();
    const float factor = *rest[1].as<float>();
    const float* rates = rest[2].as<float>();
    if (!std::isfinite(factor)) return;
    const bool is_decoupled = op_.kind == UpdateKind::adamw;
    const auto real = [](double value) { return static_cast<float>(value); };
    call.in_parallel(tasks_, [&](int task) {
      const Range share = share_of(count_, task, tasks_, kMaxLanes);
      const auto changed = [&](size_t input) {
        return input <= op_.moments() ? call.inputs[input].as<float>() + share.begin : nullptr;
      };
      simd_.update({changed(0),
                    {changed(1), changed(2)},
                    rest[0].as<float>() + share.begin,
                    share.size(),
                    factor,
                    real(is_decoupled ? 1 - rates[Update::kRate] * op_.decay : 1),
                    real(is_decoupled ? 0 : op_.decay),
                    rates[op_.moments() == 2 ? Update::kCorrectedRate : Update::kRate],
                    rates[Update::kRootCorrection],
                    real(op_.beta1),
                    real(op_.beta2),
                    real(1 - op_.beta1),
                    real(1 - op_.beta2),
                    real(op_.epsilon),
                    op_.kind == UpdateKind::nesterov});
    });
  }

 private:
  const Simd& simd_;
  UpdateAttributes op_;
  int64_t count_;
  int tasks_;
};

}  // namespace

KernelPtr update_kernel(const Target& target, const Node& node) {
  return node.as<Update>() ? std::make_shared<UpdateKernel>(target, node, *node.as<Update>()) : nullptr;
}

}  // namespace dunnock::cpu
