#include <unordered_map>

#include "graph/origins.h"
#include "passes/passes.h"

namespace dunnock {

bool merge_common_subexpressions(Graph& graph) {
  bool changed = false;
  const Nodes order = graph.topological_order();
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<Digest, Node*, Digest::Hash> seen(order.size(), &arena);
  std::vector<int> operands;
  for (Node* node : order) {
    if (!node->op().is_pure()) continue;
    operands.clear();
    for (const Value input : node->inputs()) operands.insert(operands.end(), {input.producer().id(), input.index()});
    Node* first = seen.emplace(node->op().identity().then(operands), node).first->second;
    if (first == node) continue;
    for (int i = 0; i < node->output_count(); ++i) graph.replace(node->output(i), first->output(i));
    merge_origins(first->origins, node->origins);
    graph.erase(*node);
    changed = true;
  }
  return changed;
}

}  // namespace dunnock
