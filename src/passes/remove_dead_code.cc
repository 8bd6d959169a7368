#include "passes/passes.h"

namespace dunnock {

bool remove_dead_code(Graph& graph) {
  bool changed = false;
  for (int id = 0; id < graph.id_limit(); ++id) {
    Node& node = graph.node(id);
    if (node.is_erased()) continue;
    graph.erase_if_unused(node);
    changed |= node.is_erased();
  }
  return changed;
}

}  // namespace dunnock
