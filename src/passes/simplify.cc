#include <cmath>

#include "core/axes.h"
#include "core/element.h"
#include "graph/rewrite.h"
#include "ops/indexing.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// Longer index lists are not worth reading on each plan.
constexpr int64_t kMaxInspectedIndices = 4096;

// A clamp of a clamp is one clamp, when neither interval is empty.
Value merged_clamp(Value x, double low, double high) {
  const Activation* inner = as_activation(x, ActivationKind::clamp);
  if (inner == nullptr || !(inner->a <= inner->b && low <= high)) return clamp(x, low, high);
  return clamp(operand(x), std::clamp(inner->a, low, high), std::clamp(inner->b, low, high));
}

// The roots differ from the powers at -0 and at minus infinity.
Value simplify_power(Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return 1 / sqrt(x);
  return exponent == -1 ? 1 / x : Value();
}

Value simplify_with_number(const WithConstant& with, double number) {
  const Value x = with.value;
  const bool floating = is_float(x.dtype()) && !std::isnan(number);
  switch (with.kind) {
    case BinaryKind::add: return number == 0 ? x : Value();
    case BinaryKind::mul: return number == 1 ? x : Value();
    case BinaryKind::sub: return number == 0 && !with.constant_first ? x : Value();
    case BinaryKind::div: return number == 1 && !with.constant_first ? x : Value();
    case BinaryKind::max: return floating ? merged_clamp(x, number, INFINITY) : Value();
    case BinaryKind::min: return floating ? merged_clamp(x, -INFINITY, number) : Value();
    case BinaryKind::pow: return floating && !with.constant_first ? simplify_power(x, number) : Value();
    default: return {};
  }
}

// Element-wise ops broadcast by themselves.
Value without_broadcasts(const Node& node) {
  const auto is_broadcast = [](Value input) { return produced_by<Broadcast>(input) && !is_constant(input); };
  if (std::ranges::none_of(node.inputs(), is_broadcast)) return {};
  Values operands = node.operands();
  for (Value& input : operands) {
    if (is_broadcast(input)) input = operand(input);
  }
  return broadcast(add_node(node.shared_op(), operands).output(), node.output().shape());
}

// Evenly spaced indices make a slice.
Value gather_as_slice(const Node& node, int axis) {
  const Value x = node.input(0);
  if (!is_constant(node.input(1)) || node.input(1).elements() > kMaxInspectedIndices) return {};
  std::vector<int64_t> indices = numbers_of<int64_t>(node.input(1));
  for (int64_t& index : indices) {
    if (index < -x.dim(axis) || index >= x.dim(axis)) return {};
    index = checked_index(index, x.dim(axis));
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (indices.empty() || step == 0 || std::ranges::adjacent_find(indices, uneven) != indices.end()) return {};
  return slice(x, axis, indices[0], std::ssize(indices), step);
}

Value without_empty_parts(const Node& node, int axis) {
  Values parts = node.operands();
  std::erase_if(parts, [](Value part) { return part.elements() == 0; });
  return parts.empty() || parts == node.operands() ? Value() : concat(parts, axis);
}

Value simplify_node(Node& node) {
  if (const std::optional<WithConstant> with = as_with_constant(node)) {
    const std::optional<double> number = scalar_of(with->constant);
    if (const Value simpler = number ? simplify_with_number(*with, *number) : Value()) return simpler;
  }
  if (const Activation* op = as_activation(node.output(), ActivationKind::clamp)) {
    if (as_activation(node.input(0), ActivationKind::clamp)) return merged_clamp(node.input(0), op->a, op->b);
  }
  if (is_elementwise(node)) return without_broadcasts(node);
  if (const auto* op = node.as<Gather>()) return gather_as_slice(node, op->axis);
  if (const auto* op = node.as<Concat>()) return without_empty_parts(node, op->axis);
  return {};
}

}  // namespace

bool simplify(Graph& graph) {
  return rewrite_nodes(graph, simplify_node);
}

}  // namespace dunnock
