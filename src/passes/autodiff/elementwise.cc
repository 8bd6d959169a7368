// The gradients of element-wise ops.
#include <numbers>

#include "eval/known.h"
#include "ops/gradients.h"
#include "passes/autodiff/rule.h"

namespace dunnock::autodiff {
namespace {

Value of_unary(const Unary& op, const Backward& b) {
  using enum UnaryKind;
  const Value x = b.x();
  const Value y = b.y();
  const Value dy = b.dy();
  switch (op.kind) {
    case neg: return -dy;
    case abs: return dy * unary(sign, x);
    // A length or a deviation of 0 has a slope of 0, as has any other root.
    case sqrt: return select(equal(y, scalar_like(y, 0)), y, dy * 0.5 / y);
    case exp: return dy * y;
    case expm1: return dy * (y + 1);
    case log: return dy / x;
    case log1p: return dy / (x + 1);
    case erf: return dy * unary(exp, -square(x)) * (2 * std::numbers::inv_sqrtpi);
    case sigmoid: return dy * y * (1 - y);
    case tanh: return dy * (1 - square(y));
    case sin: return dy * unary(cos, x);
    case cos: return -dy * unary(sin, x);
    case tan: return dy * (square(y) + 1);
    case asin: return dy / unary(sqrt, 1 - square(x));
    case acos: return -dy / unary(sqrt, 1 - square(x));
    case atan: return dy / (square(x) + 1);
    case sinh: return dy * unary(cosh, x);
    case cosh: return dy * unary(sinh, x);
    case asinh: return dy / unary(sqrt, square(x) + 1);
    case acosh: return dy / unary(sqrt, square(x) - 1);
    case atanh: return dy / (1 - square(x));
    default: return {};  // These are constant in pieces.
  }
}

// The operand that is chosen gets the gradient, and equal ones share it. A fixed bound takes it all, as in a clamp.
Value of_choice(Value dy, Value smaller, Value larger, bool meets_bound) {
  const Value zero = scalar_like(dy, 0);
  return select(less(smaller, larger), dy, meets_bound ? zero : select(equal(smaller, larger), dy * 0.5, zero));
}

Value power_slope(Value base, Value exponent) {
  const Value slope = exponent * binary(BinaryKind::pow, base, exponent - 1);
  const Value zero = scalar_like(slope, 0);
  return scalar_of(exponent) >= 1 ? slope
                                  : select(equal(base, zero), select(less(exponent, zero + 1), zero, slope), slope);
}

Values of_binary(const Binary& op, const Backward& b) {
  using enum BinaryKind;
  const Value dy = b.dy();
  const Value zero = scalar_like(b.y(), 0);
  return b.each([&](size_t i) -> Value {
    const Value own = b.x(i);
    const Value other = b.x(1 - i);
    switch (op.kind) {
      case add: return dy;
      case sub: return i == 0 ? dy : -dy;
      case mul: return dy * other;
      case div: return i == 0 ? dy / other : -dy * b.y() / own;
      case min: return of_choice(dy, own, other, scalar_of(other).has_value());
      case max: return of_choice(dy, other, own, scalar_of(other).has_value());
      case pow:
        return dy * select(binary(equal, other, zero), zero, i == 0 ? power_slope(own, other) : b.y() * log(other));
      case floor_mod:
      case remainder: return i == 0 ? dy : dy * (b.y() - other) / own;
      case atan2: return (i == 0 ? dy : -dy) * other / (square(own) + square(other));
      default: return {};
    }
  });
}

Values of_select(const Select&, const Backward& b) {
  const Value zero = scalar_like(b.dy(), 0);
  return {{}, select(b.x(0), b.dy(), zero), select(b.x(0), zero, b.dy())};
}

Value of_cast(const Cast&, const Backward& b) {
  return cast(b.dy(), b.x().dtype() == DType::f64 ? DType::f64 : DType::f32);
}

Value of_activation(const Activation& op, const Backward& b) {
  return apply<ActivationGradient>(op, {b.dy(), op.kind == ActivationKind::clamp ? b.y() : b.x()});
}

Values of_channel_affine(const ChannelAffine&, const Backward& b) {
  Node& sums = add_node(std::make_shared<CenteredSums>(), {b.dy(), b.x(0), b.x(1)});
  return {b.dy() * b.x(2), -sums.output(0) * b.x(2), sums.output(1), sums.output(0)};
}

}  // namespace

Rules elementwise_rules() {
  return {rule<Unary, of_unary>(), rule<Binary, of_binary>(),         rule<Select, of_select>(),
          rule<Cast, of_cast>(),   rule<Activation, of_activation>(), rule<ChannelAffine, of_channel_affine>()};
}

}  // namespace dunnock::autodiff
