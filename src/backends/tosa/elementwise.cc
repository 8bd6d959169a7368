// Element-wise ops and reductions.
#include <cmath>

#include "backends/tosa/lowering.h"

namespace dunnock::tosa {
namespace {

Tensor real(Lowering& to, const Node& node, size_t index = 0) {
  need(node.input(index).dtype() == DNK_FLOAT32, "TOSA has this op on floats only");
  return to.operand(node, index);
}

Rule function(Op op) {
  return [op](Lowering& to, const Node& node) { return to.unary(op, real(to, node)); };
}

Rule binary(Op op, bool swaps = false) {
  return [=](Lowering& to, const Node& node) {
    return to.binary(op, to.operand(node, swaps ? 1 : 0), to.operand(node, swaps ? 0 : 1));
  };
}

Tensor divide(Lowering& to, const Node& node) {
  const Tensor a = real(to, node);
  const Value divisor = node.input(1);
  if (!divisor.is_constant()) return to.binary(Op::mul, a, to.unary(Op::reciprocal, to.tensor(divisor)));
  std::vector<double> factors = numbers_of(divisor);
  for (double& factor : factors) factor = 1 / factor;
  return to.binary(Op::mul, a, to.numbers(Type::f32, divisor.shape(), factors));
}

// POW is undefined for a negative base.
Tensor power(Lowering& to, const Node& node) {
  const Tensor x = real(to, node);
  const std::vector<double> exponent = numbers_of(node.input(1));
  need(exponent.size() == 1, "it takes one exponent only");
  if (exponent[0] != std::floor(exponent[0]))
    return to.unary(Op::exp, to.binary(Op::mul, to.unary(Op::log, x), exponent[0]));
  need(exponent[0] >= 1 && exponent[0] <= 8, "it takes whole exponents from 1 to 8 only");
  Tensor result = x;
  for (int i = 1; i < exponent[0]; ++i) result = to.binary(Op::mul, result, x);
  return result;
}

// CAST rounds halves to even. Floats from 2^23 on have no fraction.
Tensor round_to_even(Lowering& to, const Node& node) {
  const Tensor x = real(to, node);
  const Tensor is_small = to.binary(Op::greater, to.scalar(x, 0x1p23), to.unary(Op::abs, x));
  const Tensor whole = to.cast(to.cast(to.select(is_small, x, to.scalar(x, 0)), Type::i32), Type::f32);
  return to.select(is_small, whole, x);
}

// Near 0, adding 1 would lose the digits, so x + a x^2 + b x^3 stands in for `far`.
Tensor with_series(Lowering& to, const Tensor& x, double a, double b, const Tensor& far) {
  const Tensor slope = to.binary(Op::add, to.binary(Op::mul, x, to.binary(Op::add, to.binary(Op::mul, x, b), a)), 1);
  return to.select(to.binary(Op::greater, to.scalar(x, 0.02), to.unary(Op::abs, x)), to.binary(Op::mul, x, slope), far);
}

Tensor exp_less_one(Lowering& to, const Node& node) {
  const Tensor x = real(to, node);
  return with_series(to, x, 1.0 / 2, 1.0 / 6, to.binary(Op::sub, to.unary(Op::exp, x), 1));
}

Tensor log_of_one_more(Lowering& to, const Node& node) {
  const Tensor x = real(to, node);
  return with_series(to, x, -1.0 / 2, 1.0 / 3, to.unary(Op::log, to.binary(Op::add, x, 1)));
}

Tensor cast(Lowering& to, const Node& node) {
  const dnk_dtype from = node.input().dtype();
  const dnk_dtype wanted = node.output().dtype();
  Tensor x = to.operand(node);
  if (from == DNK_UINT8) x = to.binary(Op::add, to.cast(x, Type::i32), 128);
  if (from == DNK_BOOL) x = to.cast(x, Type::i32);
  if (from == DNK_FLOAT32 && wanted == DNK_BOOL) return to.unary(Op::logical_not, to.binary(Op::equal, x, 0));
  // CAST rounds to nearest, and ours cuts towards 0.
  if (from == DNK_FLOAT32 && wanted != from)
    x = to.cast(to.select(to.binary(Op::greater, x, 0), to.unary(Op::floor, x), to.unary(Op::ceil, x)), Type::i32);
  if (wanted == DNK_UINT8) x = to.binary(Op::sub, to.cast(x, Type::i32), 128);
  return to.cast(x, type_of(wanted));
}

Rule reduction(Op op, bool averages = false) {
  return [=](Lowering& to, const Node& node) {
    const dnk_dtype dtype = node.input().dtype();
    need(dtype == DNK_FLOAT32 ||
             (op <= Op::reduce_min ? dtype != DNK_BOOL : op == Op::reduce_sum && dtype == DNK_INT32 && !averages),
         "TOSA has no such reduction on this type");
    const Tensor total = to.reduce(op, to.operand(node), node.attributes().integers("axes"));
    return averages ? to.binary(Op::mul, total,
                                static_cast<double>(total.elements()) / static_cast<double>(node.input().elements()))
                    : total;
  };
}

}  // namespace

Rules elementwise_rules() {
  using L = Lowering;
  return {
      {"abs", function(Op::abs)},
      {"floor", function(Op::floor)},
      {"ceil", function(Op::ceil)},
      {"exp", function(Op::exp)},
      {"log", function(Op::log)},
      {"erf", function(Op::erf)},
      {"sigmoid", function(Op::sigmoid)},
      {"tanh", function(Op::tanh)},
      {"sin", function(Op::sin)},
      {"cos", function(Op::cos)},
      {"sqrt", [](L& to, const Node& n) { return to.unary(Op::reciprocal, to.unary(Op::rsqrt, real(to, n))); }},
      {"expm1", exp_less_one},
      {"log1p", log_of_one_more},
      {"neg", [](L& to, const Node& n) { return to.binary(Op::mul, to.operand(n), -1); }},
      {"not", [](L& to, const Node& n) { return to.binary(Op::logical_xor, to.operand(n), 1); }},
      {"clamp",
       [](L& to, const Node& n) { return to.clamp(real(to, n), n.attributes().real("a"), n.attributes().real("b")); }},
      {"select", [](L& to, const Node& n) { return to.select(to.operand(n), to.operand(n, 1), to.operand(n, 2)); }},
      {"round", round_to_even},
      {"cast", cast},
      {"div", divide},
      {"pow", power},
      {"add", binary(Op::add)},
      {"sub", binary(Op::sub)},
      {"mul", binary(Op::mul)},
      {"min", binary(Op::minimum)},
      {"max", binary(Op::maximum)},
      {"and", binary(Op::logical_and)},
      {"or", binary(Op::logical_or)},
      {"xor", binary(Op::logical_xor)},
      {"equal", binary(Op::equal)},
      {"less", binary(Op::greater, true)},
      {"less_equal", binary(Op::greater_equal, true)},
      {"reduce_sum", reduction(Op::reduce_sum)},
      {"reduce_mean", reduction(Op::reduce_sum, true)},
      {"reduce_max", reduction(Op::reduce_max)},
      {"reduce_min", reduction(Op::reduce_min)},
      {"reduce_product", reduction(Op::reduce_product)}};
}

}  // namespace dunnock::tosa
