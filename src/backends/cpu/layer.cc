#include "backends/cpu/layer.h"

namespace dunnock::cpu {

Extent::Extent(const Shape& shape) {
  const int rank = shape.size();
  if (rank > 0) channels = shape.back();
  if (rank > 2) batch = shape[0];
  if (rank > 3) width = shape[rank - 2];
  if (rank > 1) height = shape.product(rank > 2 ? 1 : 0, rank > 3 ? rank - 2 : rank - 1);
}

bool is_image_operand(Value operand, const Shape& shape) {
  const int64_t pixels = Extent(operand.shape()).pixels();
  return operand.dtype() != DType::boolean && (pixels == 1 || pixels == Extent(shape).pixels());
}

}  // namespace dunnock::cpu
