#include "passes/passes.h"

namespace dunnock {

bool remove_dead_code(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.topological_order()) {
    graph.erase_if_unused(*node);
    changed |= node->is_erased();
  }
  return changed;
}

}  // namespace dunnock
