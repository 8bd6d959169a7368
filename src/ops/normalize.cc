#include "ops/normalize.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/elementwise.h"

namespace dunnock {
namespace {

Value spell_out_norm(Value x, const Dims& axes, float epsilon, bool centered) {
  if (centered) x = x - reduce_mean(x, axes);
  return x / sqrt(reduce_mean(square(x), axes) + epsilon);
}

Value last_axis_norm(Value x, Value scale, Value bias, float epsilon, bool centered) {
  const NormalizeAttributes attributes = {normalize_axis(-1, x.rank()), epsilon, centered};
  if (bias && !scale) return apply<Normalize>(attributes, {x}) + bias;
  return apply<Normalize>(attributes, {x, scale, bias});
}

}  // namespace

Types Softmax::infer(Inputs inputs) const {
  require(is_float(inputs[0].dtype()), "{} is not defined on {}", name(), inputs[0].dtype());
  return {inputs[0].type()};
}

Values Softmax::decompose(Inputs inputs) const {
  const Value shifted = inputs[0] - reduce_max(inputs[0], {axis});
  const Value powers = exp(shifted);
  if (!logarithmic) return {powers / reduce_sum(powers, {axis})};
  // The largest entry adds 1 to the sum. Leaving it out keeps the precision of a log-probability near 0.
  const Value ones = floor(powers);
  return {shifted - unary(UnaryKind::log1p, reduce_sum(powers - ones, {axis}) + (reduce_sum(ones, {axis}) - 1))};
}

OpPtr Softmax::transposed(Inputs, const Dims& order) const {
  return std::make_shared<Softmax>(SoftmaxAttributes{static_cast<int>(inverse_permutation(order)[axis]), logarithmic});
}

Value softmax(Value x, int64_t axis) {
  return apply<Softmax>({normalize_axis(axis, x.rank()), false}, {x});
}

Value log_softmax(Value x, int64_t axis) {
  return apply<Softmax>({normalize_axis(axis, x.rank()), true}, {x});
}

Types Normalize::infer(Inputs inputs) const {
  const Value x = inputs[0];
  require(is_float(x.dtype()), "{} is not defined on {}", name(), x.dtype());
  for (const Value vector : inputs.subspan(1)) {
    require(vector.type() == x.type().with_shape({x.dim(axis)}), "a scale or bias of type {} does not fit {}",
            vector.type(), x.type());
  }
  return {x.type()};
}

Values Normalize::decompose(Inputs inputs) const {
  Value y = spell_out_norm(inputs[0], {axis}, epsilon, centered);
  if (inputs.size() > 1) y = y * along_axis(inputs[1], axis, y.rank());
  if (inputs.size() > 2) y = y + along_axis(inputs[2], axis, y.rank());
  return {y};
}

OpPtr Normalize::transposed(Inputs, const Dims& order) const {
  const auto moved = static_cast<int>(inverse_permutation(order)[axis]);
  return std::make_shared<Normalize>(NormalizeAttributes{moved, epsilon, centered});
}

Value layer_norm(Value x, Value scale, Value bias, float epsilon) {
  return last_axis_norm(x, scale, bias, epsilon, true);
}

Value rms_norm(Value x, Value scale, float epsilon) {
  return last_axis_norm(x, scale, {}, epsilon, false);
}

Types Moments::infer(Inputs inputs) const {
  const Value x = inputs[0];
  TensorType type = x.type().with_shape(with_rank({x.dim(-1)}, x.rank()));
  if (per_sample) type.shape[0] = x.dim(0);
  return {type, type};
}

Values Moments::decompose(Inputs inputs) const {
  const Dims reduced = axes(inputs[0].rank());
  const Value mean = reduce_mean(inputs[0], reduced);
  return {mean, reduce_mean(square(inputs[0] - mean), reduced)};
}

Value channel_affine(Value x, Value centre, Value scale, Value shift) {
  return apply_elementwise(std::make_shared<ChannelAffine>(), {x, centre, scale, shift});
}

Value standardize(Value x, const Dims& axes, float epsilon, bool centered) {
  if (axes.size() != 1) return spell_out_norm(x, axes, epsilon, centered);
  return apply<Normalize>({normalize_axis(axes[0], x.rank()), epsilon, centered}, {x});
}

Value along_axis(Value vector, int axis, int rank) {
  return reshape(vector, Shape::filled(rank, 1).with(axis, vector.elements()));
}

Value local_response_norm(Value x, int axis, int64_t before, int64_t after, double bias, double alpha, double beta) {
  require(before >= 0 && after >= 0, "the size of the neighbourhood must be positive");
  const int64_t length = x.dim(axis);
  before = std::min(before, length);
  after = std::min(after, length);
  const Dims none = Dims::filled(x.rank(), 0);
  const Value squares = pad(square(x), none.with(axis, before), none.with(axis, after));
  Value total = slice(squares, axis, 0, length);
  for (int64_t shift = 1; shift <= before + after; ++shift) total = total + slice(squares, axis, shift, length);
  return x * pow(total * alpha + bias, scalar_like(x, -beta));
}

}  // namespace dunnock
