#include "backends/cpu/layer.h"

#include <utility>

#include "eval/known.h"
#include "plan/weight_store.h"

namespace dunnock::cpu {

Extent::Extent(const Shape& shape) {
  const int rank = shape.size();
  if (rank > 0) channels = shape.back();
  if (rank > 2) batch = shape[0];
  if (rank > 3) width = shape[rank - 2];
  if (rank > 1) height = shape.product(rank > 2 ? 1 : 0, rank > 3 ? rank - 2 : rank - 1);
}

PackedWeights Layer::hold(Target& target, Value source, Digest form, Packing packing) {
  if (is_constant(source)) {
    const ConstantPtr constant = constant_of(source);
    const int64_t scratch_bytes = packing.scratch_floats * kFloatBytes;
    const auto fill = [constant, scratch_bytes, parts = packing.parts, pack = std::move(packing.fill)](std::byte* to) {
      const Tensor scratch = Tensor::zeros({DType::u8, {scratch_bytes}});
      RowReader from(constant);
      pack(from, to, {0, parts}, reinterpret_cast<float*>(scratch.data()));
    };
    return {target.prepare({constant->identity().then(form), round_up(packing.bytes, sizeof(float)), fill,
                            working_bytes(*constant) + scratch_bytes, packing.enlargement})};
  }
  packing.bytes = round_up(packing.bytes, kCacheLine);
  packed_from.push_back(source);
  packings.push_back(std::move(packing));
  return {{}, std::exchange(packed_bytes, packed_bytes + packings.back().bytes)};
}

PackedWeights Layer::hold_bias(Target& target, Value bias, int64_t channels) {
  if (!bias || is_constant(bias)) return {target.pack_bias(bias, channels)};
  const auto copy = [count = bias.elements()](RowReader& from, std::byte* to, Range, float*) {
    std::copy_n(static_cast<const float*>(from.all()), count, reinterpret_cast<float*>(to));
  };
  return hold(target, bias, {}, {target.padded(channels) * kFloatBytes, 1, 0, copy});
}

bool is_image_operand(Value operand, const Shape& shape) {
  const int64_t pixels = Extent(operand.shape()).pixels();
  return operand.dtype() != DType::boolean && (pixels == 1 || pixels == Extent(shape).pixels());
}

}  // namespace dunnock::cpu
