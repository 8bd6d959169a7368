#include "graph/rewrite.h"
#include "ops/matmul.h"
#include "ops/strided_view.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// Merged chains are shorter than this.
constexpr int kMaxViews = 4;

Value own_copy(Value value, int views) {
  if (views == 0 || !is_view(value.producer())) return value;
  return add_node(value.producer().shared_op(), {own_copy(operand(value), views - 1)}).output();
}

Value unshare(Node& node) {
  if (!node.as<Conv>() && !node.as<ConvTranspose>() && !node.as<MatMul>()) return {};
  const Value weights = node.input(1);
  if (is_constant(weights) || !is_weight(weights) || !is_view(weights.producer())) return {};
  return add_node(node.shared_op(), {node.input(0), own_copy(weights, kMaxViews), node.input(2)}).output();
}

}  // namespace

bool unshare_weight_views(Graph& graph) {
  return rewrite_nodes(graph, unshare);
}

}  // namespace dunnock
