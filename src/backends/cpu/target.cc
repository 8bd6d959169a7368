#include "backends/cpu/target.h"

#include <cstring>

#include "eval/known.h"
#include "plan/weight_cache.h"

namespace dunnock::cpu {

int Target::tasks_for(double cycles, int64_t parts) const {
  const double most = static_cast<double>(std::clamp<int64_t>(parts, 1, threads_));
  return static_cast<int>(std::clamp(cycles / tuning_.task_cycles, 1.0, most));
}

Tensor Target::prepare(Digest identity, int64_t bytes, const std::function<void(std::byte*)>& fill) {
  return shared_weight(identity.then(simd_.lanes), [&] {
    const TensorType type = {DType::u8, {bytes}};
    type.validate();
    const std::shared_ptr<std::byte> memory = slabs_.allocate(bytes);
    std::memset(memory.get(), 0, bytes);
    fill(memory.get());
    return Tensor(type, memory.get(), memory);
  });
}

Tensor Target::pack(Value constant, Digest form, int64_t floats,
                    const std::function<void(const float*, float*)>& fill) {
  const ConstantPtr source = constant_of(constant);
  return prepare(source->identity().then(form), floats * static_cast<int64_t>(sizeof(float)),
                 [&](std::byte* packed) { fill(floats_of(source->get()), reinterpret_cast<float*>(packed)); });
}

Tensor Target::pack_bias(Value bias, int64_t channels) {
  const int64_t floats = padded(channels);
  if (!bias)
    return prepare(Digest{}.then("zeros", floats), floats * static_cast<int64_t>(sizeof(float)), [](std::byte*) {});
  return pack(bias, Digest{}.then("bias", floats), floats,
              [&](const float* from, float* to) { std::copy_n(from, bias.elements(), to); });
}

}  // namespace dunnock::cpu
