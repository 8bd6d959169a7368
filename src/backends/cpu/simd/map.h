// The loop of an element-wise function over a matrix.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// Calls visit(in, out, column, access) for each vector of the output. `in` holds each operand's current row.
template <class In, class Out, int kOperands, class Visit>
HWY_INLINE void for_each_result(const MapArgs& args, Visit visit) {
  const In* in[kOperands];
  int64_t pitches[kOperands];
  DUNNOCK_UNROLL
  for (int i = 0; i < kOperands; ++i) {
    in[i] = static_cast<const In*>(args.in[i].data);
    pitches[i] = args.in[i].pitch;
  }
  Out* out = static_cast<Out*>(args.out);
  const int64_t out_pitch = args.out_pitch;
  const int64_t columns = args.columns;
  for (int64_t rows = args.rows; rows > 0; --rows, out += out_pitch) {
    for_each_vector(columns,
                    [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA { visit(in, out, column, access); });
    DUNNOCK_UNROLL
    for (int i = 0; i < kOperands; ++i) in[i] += pitches[i];
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
