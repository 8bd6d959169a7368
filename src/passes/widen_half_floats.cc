#include <unordered_map>

#include "graph/origins.h"
#include "ops/custom.h"
#include "ops/indexing.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

bool is_half(Value value) {
  return value.dtype() == DType::f16 || value.dtype() == DType::bf16;
}

Value widened(Value value) {
  const bool is_narrowed_number = value.elements() == 1 && is_constant(value) && produced_by<Cast>(value);
  return cast(is_narrowed_number ? value.producer().input(0) : value, DType::f32);
}

// A table of embeddings stays narrow, since only a few of its rows are read.
bool should_widen(const Node& node) {
  const bool is_lookup = node.as<Gather>() && is_constant(node.input(0));
  return node.op().is_pure() && !node.is_constant() && !is_lookup && !node.as<Bitcast>() && !node.as<Custom>() &&
         std::ranges::any_of(node.inputs(), is_half);
}

}  // namespace

bool widen_half_floats(Graph& graph) {
  std::unordered_map<Value, Value, ValueHash> wide;
  OriginTracker origins(graph);
  for (Node* node : graph.topological_order()) {
    if (!should_widen(*node)) continue;
    Values operands = node->operands();
    for (Value& operand : operands) {
      if (!is_half(operand)) continue;
      if (!wide.contains(operand)) wide[operand] = widened(operand);
      operand = wide[operand];
    }
    const Values results = node->as<Cast>() ? Values{cast(operands[0], node->output().dtype())}
                                            : graph.add(node->shared_op(), operands).outputs();
    for (int i = 0; i < node->output_count(); ++i) {
      const Value narrow = cast(results[i], node->output(i).dtype());
      if (narrow != results[i]) wide[narrow] = results[i];
      graph.replace(node->output(i), narrow);
    }
    graph.erase(*node);
    origins.commit();
  }
  if (!wide.empty()) remove_dead_code(graph);
  return !wide.empty();
}

}  // namespace dunnock
