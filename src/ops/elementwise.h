// Element-wise primitives. Their operands have equal ranks; the functions here add leading axes as needed.
#pragma once

#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

// Base of the ops that give each element of the result from the same element of each operand.
struct Elementwise : Op {
  bool is_elementwise() const override { return true; }
  Types infer(Inputs inputs) const override;
};

struct ElementwiseComposite : Elementwise {
  bool is_composite() const override { return true; }
};

// The kinds from `sqrt` on take floats only. `bit_not` is the logical not on booleans.
enum class UnaryKind : uint8_t {
  // clang-format off
  neg, abs, sign, bit_not, floor, ceil, round, sqrt, exp, expm1, log, log1p, erf, sigmoid, tanh,
  sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  // clang-format on
};

struct UnaryAttributes {
  UnaryKind kind;
  void fields(auto /*field*/) const {}
};

struct Unary final : OpWith<UnaryAttributes, Elementwise> {
  using OpWith::OpWith;
  std::string_view name() const override;
  Types infer(Inputs inputs) const override;
};

// Integer `div` and `remainder` round towards zero, `floor_div` and `floor_mod` downwards; dividing an integer by 0
// gives 0. `min` and `max` pass NaN on. The kinds from `equal` on give booleans.
enum class BinaryKind : uint8_t {
  // clang-format off
  add, sub, mul, div, min, max, pow, floor_div, floor_mod, remainder, atan2,
  bit_and, bit_or, bit_xor, shift_left, shift_right, equal, less, less_equal,
  // clang-format on
};

struct BinaryAttributes {
  BinaryKind kind;
  void fields(auto /*field*/) const {}
};

struct Binary final : OpWith<BinaryAttributes, Elementwise> {
  using OpWith::OpWith;
  std::string_view name() const override;
  Types infer(Inputs inputs) const override;
};

struct Select final : Elementwise {
  std::string_view name() const override { return "select"; }
  Types infer(Inputs inputs) const override;
};

struct CastAttributes {
  DType to;
  void fields(auto field) const { field("to", to); }
};

struct Cast final : OpWith<CastAttributes, Elementwise> {
  using OpWith::OpWith;
  std::string_view name() const override { return "cast"; }
  Types infer(Inputs inputs) const override { return {{to, inputs[0].shape()}}; }
};

inline bool is_elementwise(const Node& node) {
  return node.op().is_elementwise();
}

Value unary(UnaryKind kind, Value x);
Value binary(BinaryKind kind, Value a, Value b);
// Adds an element-wise op, after giving its operands one rank.
Value apply_elementwise(OpPtr op, Values operands);
Value is_nan(Value x);
Value square(Value x);

}  // namespace dunnock
