// The matrices that inner loops of every kind take.
#pragma once

#include <cstdint>

namespace dunnock::cpu {

// Of a square tile of Winograd's algorithm.
constexpr int kMaxWinogradPoints = 36;

// A matrix in and one out.
template <class In, class Out>
struct RowsOf {
  const In* in;
  int64_t in_pitch;
  Out* out;
  int64_t out_pitch;
  int64_t rows;
  int64_t columns;
};

// A matrix operand of an element-wise function. With a pitch of 0 all rows are the same, and if `repeats` is set so
// are all columns.
struct Block {
  const void* data;
  int64_t pitch;
  bool repeats;
};

}  // namespace dunnock::cpu
