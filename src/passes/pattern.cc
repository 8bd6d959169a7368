#include "passes/pattern.h"

#include <cmath>
#include "ops/window.h"

namespace dunnock {
namespace {

// Deep enough for every formula that we recognise, and shallow enough to keep matching cheap.
constexpr int kMaxProductDepth = 3;
constexpr int kMaxPolynomialDepth = 6;

void open_product(Value value, int depth, Product& product) {
  if (const std::optional<double> number = scalar_of(value)) {
    product.scale *= *number;
  } else if (depth > 0 && is_binary(value, BinaryKind::mul)) {
    open_product(operand(value, 0), depth - 1, product);
    open_product(operand(value, 1), depth - 1, product);
  } else if (depth > 0 && is_binary(value, BinaryKind::div) && scalar_of(operand(value, 1))) {
    product.scale /= scalar_of(operand(value, 1)).value_or(1);
    open_product(operand(value, 0), depth - 1, product);
  } else {
    product.factors.push_back(value);
  }
}

std::optional<Polynomial> combine(BinaryKind kind, const Polynomial& a, const Polynomial& b) {
  Polynomial result{};
  for (size_t i = 0; i < a.size(); ++i) {
    if (kind == BinaryKind::add) result[i] = a[i] + b[i];
    if (kind == BinaryKind::sub) result[i] = a[i] - b[i];
    if (kind == BinaryKind::div) result[i] = a[i] / b[0];
    if (kind == BinaryKind::div && i > 0 && b[i] != 0) return std::nullopt;
    for (size_t j = 0; kind == BinaryKind::mul && j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Polynomial> polynomial_within(Value value, Value x, int depth) {
  if (value == x) return Polynomial{0, 1};
  if (const std::optional<double> number = scalar_of(value)) return Polynomial{*number};
  if (depth == 0) return std::nullopt;
  const auto* op = produced_by<Binary>(value);
  const bool negated = is_unary(value, UnaryKind::neg);
  if (!negated && (op == nullptr || op->kind > BinaryKind::div)) return std::nullopt;
  const std::optional<Polynomial> a = polynomial_within(operand(value, 0), x, depth - 1);
  if (!a) return std::nullopt;
  if (negated) return combine(BinaryKind::sub, {}, *a);
  const std::optional<Polynomial> b = polynomial_within(operand(value, 1), x, depth - 1);
  return b ? combine(op->kind, *a, *b) : std::nullopt;
}

}  // namespace

bool is_unary(Value value, UnaryKind kind) {
  const auto* op = produced_by<Unary>(value);
  return op != nullptr && op->kind == kind;
}

bool is_binary(Value value, BinaryKind kind) {
  const auto* op = produced_by<Binary>(value);
  return op != nullptr && op->kind == kind;
}

const Activation* as_activation(Value value, ActivationKind kind) {
  const auto* op = produced_by<Activation>(value);
  return op != nullptr && op->kind == kind ? op : nullptr;
}

bool follows_layer(Value value) {
  for (int steps = 0; steps < 8 && !value.producer().inputs().empty(); ++steps) {
    if (produced_by<Conv>(value) || produced_by<ConvTranspose>(value) || produced_by<Pool>(value)) return true;
    const Inputs inputs = value.producer().inputs();
    // Of two large operands the later one is nearer to its layer.
    value =
        std::ranges::max(inputs, {}, [](Value input) { return std::pair(input.elements(), input.producer().id()); });
  }
  return false;
}

bool is_near(double value, double expected) {
  return std::abs(value - expected) <= 1e-5 * std::abs(expected);
}

Product as_product(Value value) {
  Product product;
  open_product(value, kMaxProductDepth, product);
  return product;
}

Product as_scaled(Value value) {
  const Product product = as_product(value);
  return product.factors.size() == 1 ? product : Product{1, {value}};
}

std::optional<Polynomial> as_polynomial(Value value, Value x) {
  return polynomial_within(value, x, kMaxPolynomialDepth);
}

Value WithConstant::vector(int axis) const {
  return broadcast(reshape(constant, {-1}), {value.dim(axis)});
}

std::optional<WithConstant> as_with_constant(const Node& node, bool (*is_fixed)(Value)) {
  const auto* op = node.as<Binary>();
  if (op == nullptr) return std::nullopt;
  const bool constant_first = is_fixed(node.input(0));
  const WithConstant result = {op->kind, node.input(constant_first ? 1 : 0), node.input(constant_first ? 0 : 1),
                               constant_first};
  if (!is_fixed(result.constant) || is_fixed(result.value) || result.value.type() != node.output().type())
    return std::nullopt;
  return result;
}

bool varies_only_along(Value value, int axis) {
  return value.elements() == value.dim(axis);
}

}  // namespace dunnock
