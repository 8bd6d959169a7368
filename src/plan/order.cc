#include "plan/order.h"

#include "core/sorting.h"
#include "ops/strided_view.h"

namespace dunnock {
namespace {

// A view may be an alias, so its readers count too.
int last_reader(Value value, const Node& except, const std::vector<int>& positions) {
  int last = 0;
  for (const Use& use : uses_of(value)) {
    if (use.node == &except) continue;
    last = std::max(last, positions[use.node->id()]);
    if (is_view(*use.node)) last = std::max(last, last_reader(use.node->output(), except, positions));
  }
  return last;
}

}  // namespace

Nodes order_of_steps(const Graph& graph) {
  Nodes order = graph.topological_order();
  if (std::ranges::none_of(order, [](const Node* node) { return node->op().changed_inputs() > 0; })) return order;
  std::vector<int> positions(graph.id_limit());
  for (int i = 0; i < std::ssize(order); ++i) positions[order[i]->id()] = 2 * i;
  // Only tokens follow from a change, so delaying it moves no other reader.
  for (const Node* node : order) {
    int& position = positions[node->id()];
    for (const Value input : node->inputs()) position = std::max(position, positions[input.producer().id()]);
    for (const Value target : node->inputs().first(node->op().changed_inputs()))
      position = std::max(position, last_reader(target, *node, positions) | 1);
  }
  sort_rising(order, [&](const Node* node) { return positions[node->id()]; });
  return order;
}

}  // namespace dunnock
