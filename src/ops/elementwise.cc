#include "ops/elementwise.h"

#include "core/axes.h"
#include "core/check.h"

namespace dunnock {
namespace {

constexpr std::string_view kUnaryNames[] = {
    "neg",     "abs",  "sign", "not", "floor", "ceil", "round", "sqrt", "exp",  "expm1", "log",   "log1p", "erf",
    "sigmoid", "tanh", "sin",  "cos", "tan",   "asin", "acos",  "atan", "sinh", "cosh",  "asinh", "acosh", "atanh"};
constexpr std::string_view kBinaryNames[] = {
    "add",   "sub", "mul", "div", "min",        "max",         "pow",   "floor_div", "floor_mod", "remainder",
    "atan2", "and", "or",  "xor", "shift_left", "shift_right", "equal", "less",      "less_equal"};

Shape broadcast_all(Inputs inputs) {
  Shape shape = inputs[0].shape();
  for (const Value input : inputs) {
    require(input.rank() == shape.size(), "element-wise operands differ in rank");
    shape = broadcast_shapes(shape, input.shape());
  }
  return shape;
}

}  // namespace

Types Elementwise::infer(Inputs inputs) const {
  for (const Value input : inputs) {
    require(input.dtype() == inputs[0].dtype(), "{} needs operands of one type, but has {} and {}", name(),
            inputs[0].dtype(), input.dtype());
  }
  return {{inputs[0].dtype(), broadcast_all(inputs)}};
}

std::string_view Unary::name() const {
  return kUnaryNames[static_cast<int>(kind)];
}

Types Unary::infer(Inputs inputs) const {
  const bool floating = is_float(inputs[0].dtype());
  const bool fits = kind == UnaryKind::bit_not ? !floating : floating || kind < UnaryKind::sqrt;
  require(fits, "{} is not defined on {}", name(), inputs[0].dtype());
  return Elementwise::infer(inputs);
}

std::string_view Binary::name() const {
  return kBinaryNames[static_cast<int>(kind)];
}

Types Binary::infer(Inputs inputs) const {
  Types types = Elementwise::infer(inputs);
  const bool on_bits = kind >= BinaryKind::bit_and && kind <= BinaryKind::shift_right;
  const bool fits = is_float(types[0].dtype) ? !on_bits : kind != BinaryKind::atan2;
  require(fits, "{} is not defined on {}", name(), types[0].dtype);
  if (kind >= BinaryKind::equal) types[0].dtype = DType::boolean;
  return types;
}

Types Select::infer(Inputs inputs) const {
  require(inputs[0].dtype() == DType::boolean, "the condition is {}, not bool", inputs[0].dtype());
  return {{Elementwise::infer(inputs.subspan(1))[0].dtype, broadcast_all(inputs)}};
}

Value apply_elementwise(OpPtr op, Values operands) {
  int rank = 0;
  for (const Value operand : operands) rank = std::max(rank, operand.rank());
  for (Value& operand : operands) operand = reshape(operand, with_rank(operand.shape(), rank));
  return add_node(std::move(op), std::move(operands)).output();
}

Value unary(UnaryKind kind, Value x) {
  return apply_elementwise(std::make_shared<Unary>(UnaryAttributes{kind}), {x});
}

Value binary(BinaryKind kind, Value a, Value b) {
  static const auto ops = [] {
    std::array<OpPtr, std::size(kBinaryNames)> all;
    for (size_t i = 0; i < all.size(); ++i)
      all[i] = std::make_shared<Binary>(BinaryAttributes{static_cast<BinaryKind>(i)});
    return all;
  }();
  return apply_elementwise(ops[static_cast<size_t>(kind)], {a, b});
}

Value select(Value condition, Value if_true, Value if_false) {
  return apply_elementwise(std::make_shared<Select>(), {condition, if_true, if_false});
}

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : apply<Cast>({dtype}, {x});
}

// clang-format off
Value operator+(Value a, Value b) { return binary(BinaryKind::add, a, b); }
Value operator-(Value a, Value b) { return binary(BinaryKind::sub, a, b); }
Value operator*(Value a, Value b) { return binary(BinaryKind::mul, a, b); }
Value operator/(Value a, Value b) { return binary(BinaryKind::div, a, b); }
Value operator+(Value a, double b) { return a + scalar_like(a, b); }
Value operator-(Value a, double b) { return a - scalar_like(a, b); }
Value operator*(Value a, double b) { return a * scalar_like(a, b); }
Value operator/(Value a, double b) { return a / scalar_like(a, b); }
Value operator-(double a, Value b) { return scalar_like(b, a) - b; }
Value operator/(double a, Value b) { return scalar_like(b, a) / b; }
Value operator-(Value x) { return unary(UnaryKind::neg, x); }
Value minimum(Value a, Value b) { return binary(BinaryKind::min, a, b); }
Value maximum(Value a, Value b) { return binary(BinaryKind::max, a, b); }
Value pow(Value base, Value exponent) { return binary(BinaryKind::pow, base, exponent); }
Value equal(Value a, Value b) { return binary(BinaryKind::equal, a, b); }
Value less(Value a, Value b) { return binary(BinaryKind::less, a, b); }
Value less_equal(Value a, Value b) { return binary(BinaryKind::less_equal, a, b); }
Value logical_not(Value x) { return unary(UnaryKind::bit_not, x); }
Value abs(Value x) { return unary(UnaryKind::abs, x); }
Value sqrt(Value x) { return unary(UnaryKind::sqrt, x); }
Value exp(Value x) { return unary(UnaryKind::exp, x); }
Value log(Value x) { return unary(UnaryKind::log, x); }
Value erf(Value x) { return unary(UnaryKind::erf, x); }
Value floor(Value x) { return unary(UnaryKind::floor, x); }
Value sigmoid(Value x) { return unary(UnaryKind::sigmoid, x); }
Value tanh(Value x) { return unary(UnaryKind::tanh, x); }
Value is_nan(Value x) { return logical_not(equal(x, x)); }
Value square(Value x) { return x * x; }
// clang-format on

}  // namespace dunnock
