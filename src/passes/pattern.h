// Looking through the ways in which one formula can be spelled.
#pragma once

#include <array>
#include <optional>

#include "eval/known.h"
#include "ops/activation.h"

namespace dunnock {

bool is_unary(Value value, UnaryKind kind);
bool is_binary(Value value, BinaryKind kind);
// Null unless `value` comes from an activation of this kind.
const Activation* as_activation(Value value, ActivationKind kind);
// An input of the node behind `value`.
inline Value operand(Value value, int index = 0) {
  return value.producer().input(index);
}

// True if `value` seems to come from a convolution or a pool, and so will have its channels last.
bool follows_layer(Value value);

// True within the rounding of a constant that was written with five digits.
bool is_near(double value, double expected);

// scale * factors[0] * factors[1] * ...
struct Product {
  double scale = 1;
  Values factors;
};
// Opens up to a few multiplications, and divisions by a number.
Product as_product(Value value);
// Takes off only the multiplications and divisions by a number, so there is one factor.
Product as_scaled(Value value);

// The coefficients, lowest first, if `value` is a polynomial in x of degree 3 or less with numbers as coefficients.
using Polynomial = std::array<double, 4>;
std::optional<Polynomial> as_polynomial(Value value, Value x);

// A binary operation between a value and a constant that does not enlarge it.
struct WithConstant {
  BinaryKind kind;
  Value value;
  Value constant;
  bool constant_first;

  // The constant as a vector with an entry for each index of `axis`.
  Value vector(int axis) const;
};
// With is_weight as `is_fixed`, the constant may depend on parameters.
std::optional<WithConstant> as_with_constant(const Node& node, bool (*is_fixed)(Value) = is_constant);
// True if all axes of `value` other than `axis` have size 1.
bool varies_only_along(Value value, int axis);

}  // namespace dunnock
