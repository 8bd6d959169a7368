// Applies a Finish to a tile of sums in registers, and stores it.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// The bias is in the sums already. `addend` and `out` point at the tile, whose last vector is accessed through `last`.
// Only its first `rows` exist.
template <int kRows, int kVectors, class Access>
HWY_INLINE void finish_tile(Vec (&sums)[kRows][kVectors], const Finish& finish, const float* addend, float* out,
                            int64_t out_pitch, const Access& last, int64_t rows = kRows) {
  const auto with_addend = [&](auto combine) DUNNOCK_INLINE_LAMBDA {
    const int64_t pitch = finish.addend_pitch;
    for_each_sum(sums, [&](Vec& sum, int row, int vector) DUNNOCK_INLINE_LAMBDA {
      if (vector == 0) addend = opaque(row == 0 ? addend : addend + pitch);
      const float* from = addend + vector * kLanes;
      if (row > 0 && row >= rows) return;
      sum = combine(sum, vector == kVectors - 1 ? last.load(from) : Whole().load(from));
    });
  };
  const bool gates = finish.gates;
  if (gates) {
    with_addend([low = finish.low, high = finish.high](Vec sum, Vec y)
                    DUNNOCK_INLINE_LAMBDA { return inside(sum, y, low, high); });
  } else if (addend != nullptr) {
    with_addend([](Vec sum, Vec other) DUNNOCK_INLINE_LAMBDA { return sum + other; });
  }
  // Min and max compete with the multiply-adds for their pipes, so each is done only if it is needed.
  if (!gates && finish.low != -kInfinity) {
    const Vec low = splat(finish.low);
    for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = at_least(low, sum); });
  }
  if (!gates && finish.high != kInfinity) {
    const Vec high = splat(finish.high);
    for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = at_most(high, sum); });
  }
  for_each_sum(sums, [&](Vec& sum, int row, int vector) DUNNOCK_INLINE_LAMBDA {
    if (vector == 0) out = opaque(row == 0 ? out : out + out_pitch);
    float* to = out + vector * kLanes;
    if (row > 0 && row >= rows) return;
    vector == kVectors - 1 ? last.store(sum, to) : Whole().store(sum, to);
  });
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
