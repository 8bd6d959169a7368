#include "backends/cpu/target.h"

#include "eval/known.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {

int Target::tasks_for(double cycles, int64_t parts) const {
  const double most = static_cast<double>(std::clamp<int64_t>(parts, 1, threads_));
  return static_cast<int>(std::clamp(cycles / tuning_.task_cycles, 1.0, most));
}

Tensor Target::prepare(Preparation preparation) {
  preparation.identity = preparation.identity.then(std::string_view(simd_.name));
  return terms->weights.prepare(std::move(preparation));
}

std::vector<HeldWeight> Target::take_weights() {
  return terms->weights.take_recent();
}

Tensor Target::pack_bias(Value bias, int64_t channels) {
  const int64_t bytes = padded(channels) * kFloatBytes;
  if (!bias) return prepare({Digest{}.then("zeros", bytes), bytes, [](std::byte*) {}});
  const ConstantPtr source = constant_of(bias);
  return prepare({source->identity().then("bias", bytes), bytes,
                  [source](std::byte* to) { std::ranges::copy(source->get().bytes(), to); }});
}

}  // namespace dunnock::cpu
