// Primitives that read or write at computed positions. Indices are int32 or int64; negative ones count from the end,
// and one that is out of range fails the run.
#pragma once

#include "core/check.h"
#include "ops/movement.h"

namespace dunnock {

// Inputs: x and a vector of indices, which takes the place of `axis`.
struct Gather final : OpWith<AxisAttribute> {
  using OpWith::OpWith;
  std::string_view name() const override { return "gather"; }
  Types infer(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

inline int64_t checked_index(int64_t index, int64_t length) {
  require(index >= -length && index < length, "index {} is out of range for an axis of size {}", index, length);
  return index < 0 ? index + length : index;
}

// `indices` as int32 or int64. Throws if they are not integers.
Value as_indices(Value indices);

}  // namespace dunnock
