// Element-wise arithmetic, logic and activations.
#include <cmath>

#include "eval/known.h"
#include "formats/onnx/operator.h"
#include "formats/plain_lowerings.h"
#include "ops/activation.h"

namespace dunnock::onnx {
namespace {

Value zero_like(Value x) {
  return scalar_like(x, 0);
}

// The exponent may have another type than the base, which the result takes.
Value power(const Call& n) {
  const Value base = n.input(0);
  const Value exponent = n.input(1);
  const DType common = is_float(exponent.dtype()) && !is_float(base.dtype()) ? DType::f64 : base.dtype();
  return cast(pow(cast(base, common), cast(exponent, common)), base.dtype());
}

Value mod(const Call& n) {
  return binary(n.flag("fmod") ? BinaryKind::remainder : BinaryKind::floor_mod, n.input(0), n.input(1));
}

Value bit_shift(const Call& n) {
  const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return binary(left ? BinaryKind::shift_left : BinaryKind::shift_right, n.input(0), n.input(1));
}

Value is_inf(const Call& n) {
  const Value x = n.input(0);
  const Value positive = equal(x, scalar_like(x, n.flag("detect_positive", true) ? INFINITY : NAN));
  const Value negative = equal(x, scalar_like(x, n.flag("detect_negative", true) ? -INFINITY : NAN));
  return binary(BinaryKind::bit_or, positive, negative);
}

Value clip(const Call& n) {
  Value x = n.input(0);
  if (n.opset() < 11) return clamp(x, n.real("min", -INFINITY), n.real("max", INFINITY));
  if (n.optional(1)) x = maximum(x, n.input(1));
  return n.optional(2) ? minimum(x, n.input(2)) : x;
}

Value leaky_relu(const Call& n) {
  return prelu(n.input(0), scalar_like(n.input(0), n.real("alpha", 0.01f)));
}

Value selu(const Call& n) {
  return elu(n.input(0), n.real("alpha", 1.6732632f)) * n.real("gamma", 1.0507010f);
}

// Training takes LogSigmoid, which is exported as two nodes, in the form that does not underflow.
Value logarithm(const Call& n) {
  const Value x = n.input(0);
  const auto* inner = n.lowering().training() ? produced_by<Unary>(x) : nullptr;
  return inner != nullptr && inner->kind == UnaryKind::sigmoid ? -softplus(-x.producer().input(0)) : log(x);
}

Value celu(const Call& n) {
  const float alpha = n.real("alpha", 1);
  return elu(n.input(0), alpha, 1 / alpha);
}

// A 16-bit number that is cast from a constant would be computed with as it was before the cast.
Value cast_to(Value x, DType to) {
  const Value y = cast(x, to);
  const bool is_half_number = y != x && is_float(to) && size_of(to) == 2 && is_constant(x) && x.elements() == 1;
  return is_half_number ? x.graph().add_constant(constant_of(y)) : y;
}

Value shrink(const Call& n) {
  const Value x = n.input(0);
  const float limit = n.real("lambd", 0.5f);
  const float bias = n.real("bias", 0);
  const Value above = select(less(scalar_like(x, limit), x), x - bias, zero_like(x));
  return select(less(x, scalar_like(x, -limit)), x + bias, above);
}

Value swish(const Call& n) {
  return n.input(0) * sigmoid(n.input(0) * n.real("alpha", 1));
}

Value gelu_either(const Call& n) {
  return n.choice("approximate", {"none", "tanh"}) == 0 ? gelu(n.input(0)) : gelu_tanh(n.input(0));
}

}  // namespace

Operators math_operators() {
  using enum UnaryKind;
  using B = BinaryKind;
  return {
      {"Abs", map<abs>},
      {"Acos", map<acos>},
      {"Acosh", map<acosh>},
      {"Add", combine<B::add>},
      {"And", combine<B::bit_and>},
      {"Asin", map<asin>},
      {"Asinh", map<asinh>},
      {"Atan", map<atan>},
      {"Atanh", map<atanh>},
      {"BitShift", bit_shift, "direction"},
      {"BitwiseAnd", combine<B::bit_and>},
      {"BitwiseNot", map<bit_not>},
      {"BitwiseOr", combine<B::bit_or>},
      {"BitwiseXor", combine<B::bit_xor>},
      {"Cast", [](const Call& n) { return cast_to(n.input(0), dtype_for(n.integer("to"))); }, "to saturate round_mode"},
      {"CastLike", [](const Call& n) { return cast_to(n.input(0), n.input(1).dtype()); }, "saturate round_mode"},
      {"Ceil", map<ceil>},
      {"Celu", celu, "alpha"},
      {"Clip", clip, "min max"},
      {"Cos", map<cos>},
      {"Cosh", map<cosh>},
      {"Div", combine<B::div>},
      {"Elu", [](const Call& n) { return elu(n.input(0), n.real("alpha", 1)); }, "alpha"},
      {"Equal", combine<B::equal>},
      {"Erf", map<erf>},
      {"Exp", map<exp>},
      {"Expm1", map<expm1>},
      {"Floor", map<floor>},
      {"GeGLU", [](const Call& n) { return gelu_either(n) * n.input(1); }, "approximate"},
      {"Gelu", gelu_either, "approximate"},
      {"Greater", [](const Call& n) { return less(n.input(1), n.input(0)); }},
      {"GreaterOrEqual", [](const Call& n) { return less_equal(n.input(1), n.input(0)); }},
      {"HardSigmoid",
       [](const Call& n) { return hard_sigmoid(n.input(0), n.real("alpha", 0.2f), n.real("beta", 0.5f)); },
       "alpha beta"},
      {"HardSwish", call<hard_swish>},
      {"IsInf", is_inf, "detect_positive detect_negative"},
      {"IsNaN", call<is_nan>},
      {"LeakyRelu", leaky_relu, "alpha"},
      {"Less", combine<B::less>},
      {"LessOrEqual", combine<B::less_equal>},
      {"Log", logarithm},
      {"Log1p", map<log1p>},
      {"Max", combine<B::max>},
      {"Mean", [](const Call& n) { return combine<B::add>(n) / static_cast<double>(n.inputs().size()); }},
      {"Min", combine<B::min>},
      {"Mish", [](const Call& n) { return n.input(0) * unary(tanh, softplus(n.input(0))); }},
      {"Mod", mod, "fmod"},
      {"Mul", combine<B::mul>},
      {"Neg", map<neg>},
      {"Not", map<bit_not>},
      {"Or", combine<B::bit_or>},
      {"PRelu", [](const Call& n) { return prelu(n.input(0), n.input(1)); }},
      {"Pow", power},
      {"Reciprocal", [](const Call& n) { return 1 / n.input(0); }},
      {"Relu", call<relu>},
      {"Round", map<round>},
      {"Selu", selu, "alpha gamma"},
      {"Shrink", shrink, "lambd bias"},
      {"Sigmoid", map<sigmoid>},
      {"Sign", map<sign>},
      {"Sin", map<sin>},
      {"Sinh", map<sinh>},
      {"Softplus", call<softplus>},
      {"Softsign", call<softsign>},
      {"Sqrt", map<sqrt>},
      {"Sub", combine<B::sub>},
      {"Sum", combine<B::add>},
      {"SwiGLU", [](const Call& n) { return swish(n) * n.input(1); }, "alpha"},
      {"Swish", swish, "alpha"},
      {"Tan", map<tan>},
      {"Tanh", map<tanh>},
      {"ThresholdedRelu", [](const Call& n) { return thresholded_relu(n.input(0), n.real("alpha", 1)); }, "alpha"},
      {"Where", [](const Call& n) { return select(n.input(0), n.input(1), n.input(2)); }},
      {"Xor", combine<B::bit_xor>},
  };
}

}  // namespace dunnock::onnx
