#include "backends/cpu/broadcast.h"

namespace dunnock::cpu {

BroadcastLoops::BroadcastLoops(const Shape& result, Inputs operands) {
  std::vector<Shape> merged(operands.size());
  for (int axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    bool joins = !shape.empty();
    for (size_t i = 0; joins && i < operands.size(); ++i)
      joins = (merged[i].back() == 1) == (operands[i].dim(axis) == 1);
    const auto extend = [&](Shape& dims, int64_t size) { joins ? void(dims.back() *= size) : dims.push_back(size); };
    extend(shape, result[axis]);
    for (size_t i = 0; i < operands.size(); ++i) extend(merged[i], operands[i].dim(axis));
  }
  shape = with_rank(shape, std::max(shape.size(), 2));
  for (const Shape& own : merged) strides.push_back(broadcast_strides(with_rank(own, shape.size())));
}

}  // namespace dunnock::cpu
