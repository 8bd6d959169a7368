#include "eval/known.h"
#include "passes/passes.h"

namespace dunnock {

bool fold_constants(Graph& graph) {
  Nodes replaced;
  const auto read_at_run_time = [](const Use& use) { return !use.node->is_constant(); };
  for (Node* node : graph.topological_order()) {
    if (node->as<ConstantOp>()) continue;
    for (int i = 0; i < node->output_count(); ++i) {
      const Value value = node->output(i);
      if (!is_constant(value) || std::ranges::none_of(node->uses(i), read_at_run_time)) continue;
      graph.replace(value, graph.add_constant(constant_of(value)));
      replaced.push_back(node);
    }
  }
  for (Node* node : replaced) graph.erase_if_unused(*node);
  return !replaced.empty();
}

}  // namespace dunnock
