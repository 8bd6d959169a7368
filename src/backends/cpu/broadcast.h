// The loops of an element-wise operation whose operands broadcast.
#pragma once

#include "core/axes.h"
#include "graph/graph.h"

namespace dunnock::cpu {

// Neighbouring axes along which the same operands repeat are joined. At least two axes are left.
struct BroadcastLoops {
  BroadcastLoops(const Shape& result, Inputs operands);

  int64_t rows() const { return shape.product(0, shape.size() - 1); }

  Shape shape;
  std::vector<Dims> strides;  // Of each operand.
};

}  // namespace dunnock::cpu
