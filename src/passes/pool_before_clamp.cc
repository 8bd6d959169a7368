#include "graph/rewrite.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {

bool pool_before_clamp(Graph& graph) {
  return rewrite_nodes(graph, [](Node& node) -> Value {
    const Value x = node.input(0);
    const bool is_max_pool = node.as<Pool>() && node.as<Pool>()->kind == PoolKind::max;
    if (!is_max_pool || !as_activation(x, ActivationKind::clamp) || uses_of(x).size() > 1) return {};
    return add_node(x.producer().shared_op(), {add_node(node.shared_op(), {operand(x)}).output()}).output();
  });
}

}  // namespace dunnock
