// Arithmetic on shapes, axes and permutations.
#pragma once

#include "core/check.h"
#include "dunnock/dims.h"

namespace dunnock {

// Maps [-rank, rank) to [0, rank), and throws for anything else.
int normalize_axis(int64_t axis, int rank);
// The same for a list, which comes back sorted. Throws on a repeat.
Dims normalize_axes(const Dims& axes, int rank);
Dims without_axes(const Shape& shape, const Dims& axes);
// True if sorted axes follow each other, and there are any.
inline bool are_neighbours(const Dims& axes) {
  return !axes.empty() && axes.back() - axes[0] < axes.size();
}

// NumPy's rule. Throws if the shapes do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);
// `shape` with leading 1s up to `rank`.
Shape with_rank(const Shape& shape, int rank);

Dims row_major_strides(const Shape& shape);
// The same, but 0 along axes of size 1, so that they repeat.
Dims broadcast_strides(const Shape& shape);

// result[i] = values[order[i]].
Dims permute(const Dims& values, const Dims& order);
Dims inverse_permutation(const Dims& order);
bool is_permutation(const Dims& order);
// The order that takes axis `from` to position `to`, and keeps the others in sequence.
Dims moving_axis(int rank, int from, int to);
// False if a transpose of this shape only moves axes of size 1.
bool moves_data(const Shape& shape, const Dims& order);

// Steps `index` through `shape` in row-major order. Returns false after the last one.
inline bool next_index(Dims& index, const Shape& shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t offset_of(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// The index of element number `position`, in row-major order.
Dims index_at(int64_t position, const Shape& shape);

// Calls visit(index, position) for each element of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, Visit visit) {
  if (shape.contains(0)) return;
  Dims index = Dims::filled(shape.size(), 0);
  int64_t position = 0;
  do {
    visit(index, position++);
  } while (next_index(index, shape));
}

// A tensor seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis)
      : outer(shape.product(0, axis)), length(shape[axis]), inner(shape.product(axis + 1, shape.size())) {}

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// A negative one counts from the end.
inline int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "index {} is out of range for an axis of size {}", index, length);
  return index < 0 ? index + length : index;
}

}  // namespace dunnock
