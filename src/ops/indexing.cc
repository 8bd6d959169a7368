#include "ops/indexing.h"

#include "core/axes.h"

namespace dunnock {

Value as_indices(Value indices) {
  require(is_integer(indices.dtype()), "indices must be integers, not {}", indices.dtype());
  return indices.dtype() == DType::i32 ? indices : cast(indices, DType::i64);
}

Types Gather::infer(Inputs inputs) const {
  return {inputs[0].type().with_shape(inputs[0].shape().with(axis, inputs[1].elements()))};
}

OpPtr Gather::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Gather>(AxisAttribute{static_cast<int>(inverse_permutation(order)[axis])});
}

Value gather(Value x, Value indices, int64_t axis) {
  const int at = normalize_axis(axis, x.rank());
  const Value picked = apply<Gather>({at}, {x, reshape(as_indices(indices), {indices.elements()})});
  return reshape(picked, x.shape().range(0, at) + indices.shape() + x.shape().range(at + 1, x.rank()));
}

}  // namespace dunnock
