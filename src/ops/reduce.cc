#include "ops/reduce.h"

#include "core/axes.h"
#include "ops/indexing.h"

namespace dunnock {

std::string_view Reduce::name() const {
  constexpr std::string_view kNames[] = {"reduce_sum",     "reduce_mean", "reduce_max", "reduce_min",
                                         "reduce_product", "arg_max",     "arg_min"};
  return kNames[static_cast<int>(kind)];
}

Types Reduce::infer(Inputs inputs) const {
  TensorType type = {inputs[0].dtype(), inputs[0].shape()};
  if (kind >= ReduceKind::arg_max) {
    require(axes.size() == 1 && type.shape[axes[0]] > 0, "{} needs one axis that is not empty", name());
    type.dtype = DType::i64;
  }
  for (const int64_t axis : axes) type.shape[axis] = 1;
  return {type};
}

OpPtr Reduce::transposed(Inputs, const Dims& order) const {
  const Dims moved = normalize_axes(permute(inverse_permutation(order), axes), order.size());
  return std::make_shared<Reduce>(ReduceAttributes{kind, moved});
}

Value reduce(ReduceKind kind, Value x, const Dims& axes) {
  const Dims sorted = normalize_axes(axes, x.rank());
  if (kind < ReduceKind::arg_max && permute(x.shape(), sorted).product() == 1) return x;
  return apply<Reduce>({kind, sorted}, {x});
}

Value cumulative(CumulativeKind kind, Value x, int64_t axis, bool exclusive, bool backwards) {
  const int at = normalize_axis(axis, x.rank());
  if (backwards) return reverse(cumulative(kind, reverse(x, at), at, exclusive), at);
  if (exclusive && x.dim(at) > 0) {
    const Dims none = Dims::filled(x.rank(), 0);
    x = pad(x, none.with(at, 1), none.with(at, -1), PadMode::constant,
            scalar_like(x, kind == CumulativeKind::product ? 1 : 0));
  }
  return apply<Cumulative>({kind, at}, {x});
}

Types ArgSort::infer(Inputs inputs) const {
  const Value x = inputs[0];
  require(count >= 0 && count <= x.dim(-1), "cannot take the top {} of {} entries", count, x.dim(-1));
  return {{DType::i64, x.shape().with(x.rank() - 1, count)}};
}

Values top_k(Value x, int64_t count, int64_t axis, bool largest) {
  const Value positions = move_axis(apply<ArgSort>({count, largest}, {move_axis(x, axis, -1)}), -1, axis);
  return {gather_elements(x, positions, axis), positions};
}

Value drop_axes(Value reduced, const Dims& axes, bool keep) {
  return keep ? reduced : reshape(reduced, without_axes(reduced.shape(), normalize_axes(axes, reduced.rank())));
}

// clang-format off
Value reduce_sum(Value x, const Dims& axes) { return reduce(ReduceKind::sum, x, axes); }
Value reduce_mean(Value x, const Dims& axes) { return reduce(ReduceKind::mean, x, axes); }
Value reduce_max(Value x, const Dims& axes) { return reduce(ReduceKind::max, x, axes); }
Value reduce_min(Value x, const Dims& axes) { return reduce(ReduceKind::min, x, axes); }
// clang-format on

}  // namespace dunnock
