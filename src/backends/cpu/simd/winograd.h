// What the float and the integer forms of Winograd's algorithm share: the walk over a tile, and F(2, 3).
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// Entry p is the data times the coefficients of the polynomial that vanishes at all the other points.
template <class V>
HWY_INLINE void to_four_points(V (&d)[4]) {
  const V result[] = {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  DUNNOCK_UNROLL
  for (int i = 0; i < 4; ++i) d[i] = result[i];
}

// Output i is the sum over the points p of p^i times their product. The results take the first entries.
template <class V>
HWY_INLINE void to_two_pixels(V (&m)[4]) {
  m[0] = m[0] + m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

// Transforms the columns of a square of kGiven entries a side, and then the rows. It hands emit a square of kKept.
template <int kSide, int kGiven, int kKept, class Load, class Transform, class Emit>
HWY_INLINE void transform_tile(Load load, Transform transform, Emit emit) {
  using V = decltype(load(0));
  V rows[kKept][kSide];
  DUNNOCK_UNROLL
  for (int x = 0; x < kGiven; ++x) {
    V column[kSide];
    DUNNOCK_UNROLL
    for (int y = 0; y < kGiven; ++y) column[y] = load(y * kGiven + x);
    transform(column);
    DUNNOCK_UNROLL
    for (int y = 0; y < kKept; ++y) rows[y][x] = column[y];
  }
  DUNNOCK_UNROLL
  for (int y = 0; y < kKept; ++y) {
    transform(rows[y]);
    DUNNOCK_UNROLL
    for (int x = 0; x < kKept; ++x) emit(y * kKept + x, rows[y][x]);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
