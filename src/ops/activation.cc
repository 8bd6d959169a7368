#include "ops/activation.h"

#include <cmath>
#include <numbers>

#include "core/check.h"

namespace dunnock {
namespace {

Value clamp_by_min_and_max(Value x, double low, double high) {
  // An integer would wrap a bound that lies beyond its range.
  const bool is_signed = x.dtype() <= DType::i64;
  const double end =
      is_float(x.dtype()) ? INFINITY : std::ldexp(1, 8 * static_cast<int>(size_of(x.dtype())) - is_signed);
  if (!(low <= (is_signed ? -end : 0))) x = maximum(x, scalar_like(x, low));
  return high >= end ? x : minimum(x, scalar_like(x, high));
}

}  // namespace

std::string_view Activation::name() const {
  constexpr std::string_view kNames[] = {"clamp", "hard_sigmoid", "hard_swish", "silu", "gelu", "gelu_tanh"};
  return kNames[static_cast<int>(kind)];
}

Types Activation::infer(Inputs inputs) const {
  require(is_float(inputs[0].dtype()), "{} is not defined on {}", name(), inputs[0].dtype());
  return Elementwise::infer(inputs);
}

Values Activation::decompose(Inputs inputs) const {
  const Value x = inputs[0];
  switch (kind) {
    case ActivationKind::clamp: return {clamp_by_min_and_max(x, a, b)};
    case ActivationKind::hard_sigmoid: return {clamp(x * a + b, 0, 1)};
    case ActivationKind::hard_swish: return {x * hard_sigmoid(x, a, b)};
    case ActivationKind::silu: return {x * sigmoid(x)};
    case ActivationKind::gelu: return {x * 0.5 * (erf(x / std::numbers::sqrt2) + 1)};
    case ActivationKind::gelu_tanh: break;
  }
  return {x * 0.5 * (tanh(x * (x * x * kGeluCubic + kGeluLinear)) + 1)};
}

Values PRelu::decompose(Inputs inputs) const {
  const Value x = inputs[0];
  return {select(less(x, scalar_like(x, 0)), x * inputs[1], x)};
}

Value clamp(Value x, double low, double high) {
  if (!is_float(x.dtype()) || std::isnan(low) || std::isnan(high)) return clamp_by_min_and_max(x, low, high);
  return apply<Activation>({ActivationKind::clamp, low, high}, {x});
}

Value relu(Value x) {
  return clamp(x, 0, INFINITY);
}

Value prelu(Value x, Value slope) {
  return apply_elementwise(std::make_shared<PRelu>(), {x, slope});
}

Value hard_sigmoid(Value x, double slope, double offset) {
  return apply<Activation>({ActivationKind::hard_sigmoid, slope, offset}, {x});
}

Value hard_swish(Value x) {
  return apply<Activation>({ActivationKind::hard_swish, 1.0 / 6, 0.5}, {x});
}

Value silu(Value x) {
  return apply<Activation>({ActivationKind::silu}, {x});
}

Value gelu(Value x) {
  return apply<Activation>({ActivationKind::gelu}, {x});
}

Value gelu_tanh(Value x) {
  return apply<Activation>({ActivationKind::gelu_tanh}, {x});
}

// The branch that is not taken must stay finite, or its gradient would be NaN.
Value elu(Value x, double alpha, double rate) {
  const Value negative = clamp(x, -INFINITY, 0);
  return select(less(x, scalar_like(x, 0)), unary(UnaryKind::expm1, rate == 1 ? negative : negative * rate) * alpha, x);
}

Value softsign(Value x) {
  return x / (abs(x) + 1);
}

Value thresholded_relu(Value x, double threshold) {
  return select(less(scalar_like(x, threshold), x), x, scalar_like(x, 0));
}

// log(1 + exp(x)), in a form that does not overflow, and whose parts have the right slope at 0.
Value softplus(Value x) {
  const Value is_negative = less(x, scalar_like(x, 0));
  return select(is_negative, scalar_like(x, 0), x) + unary(UnaryKind::log1p, exp(select(is_negative, x, -x)));
}

}  // namespace dunnock
