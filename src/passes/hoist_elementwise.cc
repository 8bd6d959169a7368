#include <ranges>

#include "graph/rewrite.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// Element-wise nodes between a layer and a concatenation.
constexpr int kMaxTail = 6;

// The views between an element-wise node and a producer that it could fuse with, nearest first.
Nodes views_above(Value value) {
  Nodes views;
  for (; sole_reader(value) != nullptr; value = operand(value)) {
    const Node& producer = value.producer();
    if (layer_of<Conv>(producer) || layer_of<MatMul>(producer) || is_elementwise(producer)) return views;
    if (!producer.as<Reshape>() && !producer.as<Transpose>()) break;
    views.push_back(&value.producer());
  }
  return {};
}

// The shape that another operand takes in front of the views, if it can follow without being moved.
std::optional<Shape> shape_above(Value other, const Nodes& views) {
  const Shape& below = views[0]->output().shape();
  const Shape& above = views.back()->input(0).shape();
  const Shape ones = Shape::filled(above.size(), 1);
  if (other.elements() == 1) return ones;
  if (views.size() > 1 || !views[0]->as<Reshape>()) return std::nullopt;
  if (other.shape() == below) return above;
  if (!varies_only_along(other, -1) || above.empty() || above.back() != below.back()) return std::nullopt;
  return ones.with(above.size() - 1, above.back());
}

// Does the node's work on each part of a concatenation of layers. Its other operands are constants.
Value hoist_into_parts(const Node& node) {
  const auto whole = std::ranges::find_if_not(node.inputs(), is_constant);
  const auto* op = produced_by<Concat>(*whole);
  if (op == nullptr || whole->shape() != node.output().shape() || sole_reader(*whole) != &node) return {};
  const auto is_layer = [](Value part) {
    for (int steps = 0; steps < kMaxTail && sole_reader(part) != nullptr; ++steps) {
      if (produced_by<Conv>(part)) return true;
      if (!is_elementwise(part.producer())) break;
      part = *std::ranges::find_if_not(part.producer().inputs(), is_constant);
    }
    return false;
  };
  const auto can_follow = [&](Value other) { return other == *whole || is_constant(other); };
  const auto is_computed_layer = [&](Value part) { return !is_constant(part) && is_layer(part); };
  if (!std::ranges::all_of(node.inputs(), can_follow) ||
      !std::ranges::all_of(whole->producer().inputs(), is_computed_layer))
    return {};
  Values parts = whole->producer().operands();
  int64_t first = 0;
  for (Value& part : parts) {
    Values operands = node.operands();
    for (Value& other : operands)
      other = other == *whole           ? part
              : other.dim(op->axis) > 1 ? slice(other, op->axis, first, part.dim(op->axis))
                                        : other;
    first += part.dim(op->axis);
    part = add_node(node.shared_op(), operands).output();
    part.producer().origins = node.origins;
  }
  const Value y = concat(parts, op->axis);
  y.producer().origins = whole->producer().origins;
  return y;
}

Value hoist(Node& node) {
  if (!is_elementwise(node)) return {};
  if (const Value joined = hoist_into_parts(node)) return joined;
  for (const Value input : node.inputs()) {
    const Nodes views = input.shape() == node.output().shape() && !is_constant(input) ? views_above(input) : Nodes();
    const auto can_follow = [&](Value other) { return other == input || shape_above(other, views); };
    if (views.empty() || !std::ranges::all_of(node.inputs(), can_follow)) continue;
    Values operands = node.operands();
    for (Value& other : operands) {
      other = other == input ? views.back()->input(0) : reshape(other, shape_above(other, views).value_or(Shape()));
    }
    Node& moved = add_node(node.shared_op(), operands);
    moved.origins = node.origins;
    Value y = moved.output();
    for (const auto& view : views | std::views::reverse) {
      y = add_node(view->shared_op(), {y}).output();
      y.producer().origins = view->origins;
    }
    return y;
  }
  return {};
}

}  // namespace

bool hoist_elementwise(Graph& graph) {
  return rewrite_nodes(graph, hoist);
}

}  // namespace dunnock
