#include <cmath>
#include <numbers>

#include "graph/rewrite.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

bool is_polynomial(Value value, Value x, const Polynomial& expected) {
  const std::optional<Polynomial> found = as_polynomial(value, x);
  return found && std::ranges::equal(*found, expected, is_near);
}

// f, if `value` is 1 + f.
Value less_one(Value value) {
  if (!is_binary(value, BinaryKind::add)) return {};
  if (scalar_of(operand(value, 0)) == 1) return operand(value, 1);
  return scalar_of(operand(value, 1)) == 1 ? operand(value, 0) : Value();
}

// x * gate(x) * scale.
Value gated(Value x, Value gate, double scale) {
  if (is_near(scale, 1) && is_unary(gate, UnaryKind::sigmoid) && operand(gate) == x) return silu(x);
  if (const Activation* hard = as_activation(gate, ActivationKind::hard_sigmoid)) {
    if (!is_near(scale, 1) || operand(gate) != x) return {};
    return apply<Activation>({ActivationKind::hard_swish, hard->a, hard->b}, {x});
  }
  if (const Activation* limit = as_activation(gate, ActivationKind::clamp)) {
    const std::optional<Polynomial> line = as_polynomial(operand(gate), x);
    if (!line || (*line)[2] != 0 || (*line)[3] != 0 || limit->a != 0 || limit->b <= 0 || !is_near(scale * limit->b, 1))
      return {};
    return apply<Activation>({ActivationKind::hard_swish, (*line)[1] * scale, (*line)[0] * scale}, {x});
  }
  const Value curve = less_one(gate);
  if (!curve || !is_near(scale, 0.5)) return {};
  if (is_unary(curve, UnaryKind::erf) && is_polynomial(operand(curve), x, {0, 1 / std::numbers::sqrt2})) return gelu(x);
  if (is_unary(curve, UnaryKind::tanh) && is_polynomial(operand(curve), x, {0, kGeluLinear, 0, kGeluCubic})) {
    return gelu_tanh(x);
  }
  return {};
}

// max(x, slope * x), for a slope in (0, 1).
Value leaky(Value x, Value scaled) {
  const std::optional<Polynomial> line = as_polynomial(scaled, x);
  if (!line || *line != Polynomial{0, (*line)[1]} || !((*line)[1] > 0 && (*line)[1] < 1)) return {};
  return prelu(x, scalar_like(x, (*line)[1]));
}

Value recognized_activation(Node& node) {
  const Value y = node.output();
  if (!is_float(y.dtype())) return {};
  if (is_binary(y, BinaryKind::max)) {
    const Value found = leaky(node.input(0), node.input(1));
    return found ? found : leaky(node.input(1), node.input(0));
  }
  if (!is_binary(y, BinaryKind::mul) && !is_binary(y, BinaryKind::div)) return {};
  const Product product = as_product(y);
  if (product.factors.size() != 2) return {};
  const Value found = gated(product.factors[0], product.factors[1], product.scale);
  return found ? found : gated(product.factors[1], product.factors[0], product.scale);
}

}  // namespace

bool recognize_activations(Graph& graph) {
  return rewrite_nodes(graph, recognized_activation);
}

}  // namespace dunnock
