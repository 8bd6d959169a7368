// Element-wise primitives as ONNX operators.
#include <cmath>

#include "formats/onnx/emitter.h"
#include "ops/activation.h"

namespace dunnock::onnx {
namespace {

// Indexed by UnaryKind and by BinaryKind. Those with no name take more than one operator, or have none.
constexpr std::string_view kUnary[] = {"Neg",  "Abs",  "Sign", "",     "Floor",   "Ceil",  "Round", "Sqrt", "Exp",
                                       "",     "Log",  "",     "Erf",  "Sigmoid", "Tanh",  "Sin",   "Cos",  "Tan",
                                       "Asin", "Acos", "Atan", "Sinh", "Cosh",    "Asinh", "Acosh", "Atanh"};
constexpr std::string_view kBinary[] = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow",   "",     "",           "",
                                        "",    "And", "Or",  "Xor", "",    "",    "Equal", "Less", "LessOrEqual"};

std::string_view emit_unary(const Emitter& out, UnaryKind kind) {
  if (kind == UnaryKind::expm1) return out.add("Sub", {out.apply("Exp"), out.number(1)});
  if (kind == UnaryKind::log1p) return out.add("Log", {out.add("Add", {out.inputs[0], out.number(1)})});
  if (kind == UnaryKind::bit_not) return out.node.output().dtype() == DType::boolean ? out.apply("Not") : "";
  return out.apply(kUnary[static_cast<int>(kind)]);
}

std::string_view emit_binary(const Emitter& out, BinaryKind kind) {
  const DType dtype = out.node.input(0).dtype();
  const std::string_view a = out.inputs[0];
  const std::string_view b = out.inputs[1];
  if (kind == BinaryKind::remainder) return out.apply("Mod", {int_attribute("fmod", 1)});
  if (kind == BinaryKind::floor_div || kind == BinaryKind::floor_mod) {
    const bool divides = kind == BinaryKind::floor_div;
    if (!is_float(dtype))
      return divides ? out.add("Div", {out.add("Sub", {a, out.apply("Mod")}), b}) : out.apply("Mod");
    const std::string_view quotient = out.add("Floor", {out.apply("Div")});
    return divides ? quotient : out.add("Sub", {a, out.add("Mul", {quotient, b})});
  }
  const bool is_logical = kind >= BinaryKind::bit_and && kind <= BinaryKind::bit_xor;
  const std::string_view name = kBinary[static_cast<int>(kind)];
  return name.empty() || (is_logical && dtype != DType::boolean) ? "" : out.apply(name);
}

std::string_view emit_activation(const Emitter& out, const Activation& op) {
  if (op.kind == ActivationKind::hard_swish) return out.apply("HardSwish");
  if (op.kind == ActivationKind::hard_sigmoid) {
    return out.apply("HardSigmoid", {float_attribute("alpha", static_cast<float>(op.a)),
                                     float_attribute("beta", static_cast<float>(op.b))});
  }
  return op.a == 0 && op.b == INFINITY ? out.apply("Relu")
                                       : out.add("Clip", {out.inputs[0], out.number(op.a), out.number(op.b)});
}

}  // namespace

std::string_view emit_elementwise(const Emitter& out) {
  const Node& node = out.node;
  if (const auto* op = node.as<Unary>()) return emit_unary(out, op->kind);
  if (const auto* op = node.as<Binary>()) return emit_binary(out, op->kind);
  if (const auto* op = node.as<Activation>()) return emit_activation(out, *op);
  if (const auto* op = node.as<Cast>()) return out.apply("Cast", {int_attribute("to", element_type_for(op->to))});
  return node.as<Select>() ? out.apply("Where") : node.as<PRelu>() ? out.apply("PRelu") : "";
}

}  // namespace dunnock::onnx
