#include "backends/cpu/target.h"

#include <cstring>

#include "eval/known.h"
#include "plan/weight_cache.h"

namespace dunnock::cpu {

int Target::tasks_for(double cycles, int64_t parts) const {
  const double most = static_cast<double>(std::clamp<int64_t>(parts, 1, threads_));
  return static_cast<int>(std::clamp(cycles / tuning_.task_cycles, 1.0, most));
}

Tensor Target::zeros(int64_t floats) {
  const TensorType type = {DType::f32, {floats}};
  type.validate();
  const std::shared_ptr<std::byte> memory = slabs_.allocate(type.bytes());
  std::memset(memory.get(), 0, type.bytes());
  return {type, memory.get(), memory};
}

Tensor Target::pack(Value constant, Digest form, int64_t floats,
                    const std::function<void(const float*, float*)>& fill) {
  const ConstantPtr source = constant_of(constant);
  return shared_weight(source->identity().then(form, simd_.lanes), [&] {
    Tensor packed = zeros(floats);
    fill(floats_of(source->get()), packed.values<float>().data());
    return packed;
  });
}

Tensor Target::pack_bias(Value bias, int64_t channels) {
  const int64_t floats = padded(channels);
  if (!bias) return shared_weight(Digest{}.then("zeros", floats), [&] { return zeros(floats); });
  return pack(bias, Digest{}.then("bias", floats), floats,
              [&](const float* from, float* to) { std::copy_n(from, bias.elements(), to); });
}

}  // namespace dunnock::cpu
