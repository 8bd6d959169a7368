// The loop of an element-wise function over a matrix.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// Calls visit(in, out, column, access) for each vector of the output. `in` holds each operand's current row.
template <class In, class Out, int kOperands, class Visit>
HWY_INLINE void for_each_result(const MapArgs& args, Visit visit) {
  const MapArgs m = args;
  for (int64_t row = 0; row < m.rows; ++row) {
    const In* in[kOperands];
    DUNNOCK_UNROLL
    for (int i = 0; i < kOperands; ++i) in[i] = static_cast<const In*>(m.in[i].data) + row * m.in[i].pitch;
    Out* out = static_cast<Out*>(m.out) + row * m.out_pitch;
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA { visit(in, out, column, access); });
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
