#include "core/axes.h"

#include "core/check.h"

namespace dunnock {

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims normalize_axes(const Dims& axes, int rank) {
  Dims listed = Dims::filled(rank, 0);
  for (const int64_t axis : axes) {
    require(listed[normalize_axis(axis, rank)]++ == 0, "the axes {} name one axis twice", axes);
  }
  Dims result;
  for (int axis = 0; axis < rank; ++axis) {
    if (listed[axis] != 0) result.push_back(axis);
  }
  return result;
}

Dims without_axes(const Shape& shape, const Dims& axes) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!axes.contains(axis)) result.push_back(shape[axis]);
  }
  return result;
}

Shape with_rank(const Shape& shape, int rank) {
  require(shape.size() <= rank, "the shape {} has more than {} axes", shape, rank);
  return Shape::filled(rank - shape.size(), 1) + shape;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a == b) return a;
  const int rank = std::max(a.size(), b.size());
  Shape result = with_rank(a, rank);
  const Shape other = with_rank(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == result[axis], "the shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

Dims row_major_strides(const Shape& shape) {
  Dims strides = Dims::filled(shape.size(), 1);
  for (int axis = shape.size() - 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

Dims broadcast_strides(const Shape& shape) {
  Dims strides = row_major_strides(shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

Dims permute(const Dims& values, const Dims& order) {
  Dims result = order;
  for (int64_t& entry : result) entry = values[entry];
  return result;
}

Dims inverse_permutation(const Dims& order) {
  Dims result = order;
  for (int i = 0; i < order.size(); ++i) result[order[i]] = i;
  return result;
}

bool is_permutation(const Dims& order) {
  return std::is_permutation(order.begin(), order.end(), Dims::iota(order.size()).begin());
}

Dims moving_axis(int rank, int from, int to) {
  const Dims others = without_axes(Dims::iota(rank), {from});
  return others.range(0, to) + Dims{from} + others.range(to, rank - 1);
}

bool moves_data(const Shape& shape, const Dims& order) {
  int64_t previous = -1;
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (axis < previous) return true;
    previous = axis;
  }
  return false;
}

Dims index_at(int64_t position, const Shape& shape) {
  Dims index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

}  // namespace dunnock
