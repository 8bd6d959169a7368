#include "graph/rewrite.h"
#include "ops/gradients.h"
#include "passes/passes.h"

namespace dunnock {

// The first output is the loss, and what it needs comes first in the order.
bool compact_masks(Graph& graph) {
  std::vector<bool> is_forward(graph.id_limit());
  for (const Node* node : graph.topological_order()) {
    if (node->as<OutputOp>()) break;
    is_forward[node->id()] = true;
  }
  return rewrite_nodes(graph, [&](Node& node) -> Value {
    const auto* op = node.as<ActivationGradient>();
    const Value y = node.input(1);
    if (op == nullptr || op->kind != ActivationKind::clamp || y.type() != node.input(0).type() ||
        y.dtype() != DType::f32)
      return {};
    const auto is_done_early = [&](const Use& use) {
      return use.node == &node || (use.node->id() < std::ssize(is_forward) && is_forward[use.node->id()]);
    };
    if (!std::ranges::all_of(uses_of(y), is_done_early)) return {};
    return add_node(std::make_shared<Masked>(), {node.input(0), apply<ClampMask>(*op, {y})}).output();
  });
}

}  // namespace dunnock
