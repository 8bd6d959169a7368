#include "graph/rewrite.h"

#include "graph/origins.h"

namespace dunnock {
namespace {

void replace_node(Node& node, const Values& results, OriginTracker& origins) {
  for (int i = 0; i < node.output_count(); ++i) node.graph().replace(node.output(i), results[i]);
  node.graph().erase_if_unused(node);
  origins.commit();
}

}  // namespace

bool rewrite_nodes(Graph& graph, const Rule& rule) {
  bool changed = false;
  OriginTracker origins(graph);
  for (Node* node : graph.topological_order()) {
    if (node->is_erased() || node->is_constant() || node->output_count() != 1 || node->inputs().empty()) continue;
    const Value result = rule(*node);
    if (!result || result == node->output()) continue;
    replace_node(*node, {result}, origins);
    changed = true;
  }
  return changed;
}

void decompose_where(Graph& graph, const std::function<bool(const Node&)>& wanted) {
  OriginTracker origins(graph);
  for (bool changed = true; changed;) {
    changed = false;
    for (Node* node : graph.topological_order()) {
      if (node->is_erased() || !node->op().is_composite() || !wanted(*node)) continue;
      replace_node(*node, node->op().decompose(node->inputs()), origins);
      changed = true;
    }
  }
}

}  // namespace dunnock
