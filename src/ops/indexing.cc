#include "ops/indexing.h"

#include "core/axes.h"
#include "ops/constants.h"
#include "ops/normalize.h"

namespace dunnock {

namespace {

Value element_offsets(Value x, Value indices, int64_t axis) {
  const int at = normalize_axis(axis, x.rank());
  const auto fits = [&](int64_t other) { return other == at || indices.dim(other) <= x.dim(other); };
  require(indices.rank() == x.rank() && std::ranges::all_of(Dims::iota(x.rank()), fits),
          "indices of shape {} do not fit {}", indices.shape(), x.shape());
  const Dims strides = row_major_strides(x.shape());
  return apply<FlatIndex>({{x.dim(at)}, {strides[at]}, strides.with(at, 0)}, {unsqueeze(as_indices(indices), -1)});
}

// The offsets of rows, where a row is all the axes of x that are not addressed.
Value row_offsets(Value x, Value indices, int batch_axes) {
  require(batch_axes < indices.rank() && batch_axes + indices.dim(-1) <= x.rank() &&
              indices.shape().range(0, batch_axes) == x.shape().range(0, batch_axes),
          "indices of shape {} do not fit {}", indices.shape(), x.shape());
  const int end = batch_axes + static_cast<int>(indices.dim(-1));
  const Dims strides = row_major_strides(x.shape().range(0, end));
  const Dims positions = strides.range(0, batch_axes) + Dims::filled(indices.rank() - 1 - batch_axes, 0);
  return apply<FlatIndex>({x.shape().range(batch_axes, end), strides.range(batch_axes, end), positions},
                          {as_indices(indices)});
}

// The first `axes` axes of x count as the rows.
Value scatter_rows(Value x, int axes, Value offsets, Value updates, Combine combine) {
  const Shape row = x.shape().range(axes, x.rank());
  require(updates.shape() == offsets.shape() + row, "the updates are {}, but must be {}", updates.shape(),
          offsets.shape() + row);
  const Values operands = {reshape(x, {x.shape().product(0, axes), row.product()}),
                           reshape(offsets, {offsets.elements()}),
                           reshape(updates, {offsets.elements(), row.product()})};
  return reshape(apply<Scatter>({!combine, combine.value_or(BinaryKind::add)}, operands), x.shape());
}

}  // namespace

Types Scatter::infer(Inputs inputs) const {
  require(inputs[2].dtype() == inputs[0].dtype(), "cannot scatter {} into {}", inputs[2].dtype(), inputs[0].dtype());
  return {inputs[0].type()};
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  return gather(reshape(x, {x.elements()}), element_offsets(x, indices, axis), 0);
}

Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, Combine combine) {
  return scatter_rows(x, x.rank(), element_offsets(x, indices, axis), updates, combine);
}

Value gather_nd(Value x, Value indices, int64_t batch_axes) {
  const int shared = normalize_axis(batch_axes, indices.rank());
  const Value offsets = row_offsets(x, indices, shared);
  const int end = shared + static_cast<int>(indices.dim(-1));
  return gather(reshape(x, Dims{x.shape().product(0, end)} + x.shape().range(end, x.rank())), offsets, 0);
}

Value scatter_nd(Value x, Value indices, Value updates, Combine combine) {
  const Value offsets = row_offsets(x, indices, 0);
  return scatter_rows(x, static_cast<int>(indices.dim(-1)), offsets, updates, combine);
}

Value one_hot(Value indices, int64_t depth, int64_t axis, Value on, Value off) {
  const int at = normalize_axis(axis, indices.rank() + 1);
  const Value classes = iota(indices.graph(), depth, at, indices.rank() + 1);
  return select(equal(unsqueeze(cast(indices, DType::i64), at), classes), on, off);
}

Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  const Value time = iota(x.graph(), x.dim(time_axis), normalize_axis(time_axis, x.rank()), x.rank());
  const Value ends = along_axis(cast(lengths, DType::i64), normalize_axis(batch_axis, x.rank()), x.rank());
  return gather_elements(x, broadcast(select(less(time, ends), ends - 1 - time, time), x.shape()), time_axis);
}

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
