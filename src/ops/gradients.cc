#include "ops/gradients.h"

#include <numbers>

#include "core/check.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// dy where `low` < x < `high`, and 0 elsewhere.
Value inside(Value dy, Value x, double low, double high) {
  const Value zero = scalar_like(dy, 0);
  return select(less_equal(x, scalar_like(x, low)), zero, select(less_equal(scalar_like(x, high), x), zero, dy));
}

// The slope of x * sigmoid(u), where `growth` is x times the slope of u.
Value gated_slope(Value u, Value growth) {
  const Value gate = sigmoid(u);
  return gate * (growth * (1 - gate) + 1);
}

}  // namespace

Values ActivationGradient::decompose(Inputs inputs) const {
  const Value dy = inputs[0];
  const Value x = inputs[1];
  switch (kind) {
    case ActivationKind::clamp: return {inside(dy, x, a, b)};
    case ActivationKind::hard_sigmoid: return {inside(dy * a, x * a + b, 0, 1)};
    case ActivationKind::hard_swish: return {dy * (hard_sigmoid(x, a, b) + inside(x * a, x * a + b, 0, 1))};
    case ActivationKind::silu: return {dy * gated_slope(x, x)};
    case ActivationKind::gelu: {
      const Value density = exp(square(x) * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
      return {dy * ((erf(x / std::numbers::sqrt2) + 1) * 0.5 + x * density)};
    }
    case ActivationKind::gelu_tanh: break;
  }
  const auto cubic = [&](double factor) { return x * (square(x) * (factor * kGeluCubic) + kGeluLinear) * 2; };
  return {dy * gated_slope(cubic(1), cubic(3))};
}

Types WeightGradient::infer(Inputs inputs) const {
  const Value x = inputs[0];
  const Value dy = inputs[1];
  require(
      x.dtype() == dy.dtype() && x.rank() == window.size.size() + 2 && dy.rank() == x.rank() && x.dim(0) == dy.dim(0),
      "{} and {} are not the two sides of one layer", x.type(), dy.type());
  return {dy.type().with_shape(window.size + Dims{x.dim(-1) / groups, dy.dim(-1)}), dy.type().with_shape({dy.dim(-1)})};
}

Values CenteredSums::decompose(Inputs inputs) const {
  const Dims axes = Dims::iota(inputs[0].rank() - 1);
  return {reduce_sum(inputs[0], axes), reduce_sum(inputs[0] * (inputs[1] - inputs[2]), axes)};
}

Values NormalizeGradient::decompose(Inputs inputs) const {
  Value dy = inputs.size() > 2 ? inputs[0] * along_axis(inputs[2], axis, inputs[0].rank()) : inputs[0];
  const Value x = centered ? inputs[1] - reduce_mean(inputs[1], {axis}) : inputs[1];
  const Value variance = reduce_mean(square(x), {axis}) + epsilon;
  const Value along_x = x * (reduce_mean(dy * x, {axis}) / variance);
  if (centered) dy = dy - reduce_mean(dy, {axis});
  return {(dy - along_x) / sqrt(variance)};
}

Values AttentionGradient::decompose(Inputs inputs) const {
  const auto by_head = [&](int input) { return split_heads(inputs[input], heads); };
  const auto flipped = [](Value x) { return move_axis(x, -1, -2); };
  const Value weights = attention_weights(*this, inputs.subspan(1));
  const Value scores = softmax_gradient(matmul(by_head(0), flipped(by_head(3))), weights, -1) * scale;
  return {merge_heads(matmul(scores, by_head(2))), merge_heads(matmul(flipped(scores), by_head(1))),
          merge_heads(matmul(flipped(weights), by_head(0)))};
}

Value outer_product_sum(Value x, Value y) {
  const auto as_rows = [](Value m) { return reshape(m, {m.shape().product(0, m.rank() - 1), m.dim(-1)}); };
  return apply<WeightGradient>({{}, 1}, {as_rows(x), as_rows(y)});
}

Value softmax_gradient(Value dy, Value y, int64_t axis) {
  return y * (dy - reduce_sum(dy * y, {axis}));
}

}  // namespace dunnock
