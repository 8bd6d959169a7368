#include "passes/quantized_pattern.h"

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/strided_view.h"
#include "ops/window.h"

namespace dunnock {

std::optional<Dequantized> as_dequantized(Value value) {
  // No pass rewrites constants, so the reshape that gives one its reader's rank is still in the way.
  const bool is_reshaped = is_constant(value) && produced_by<Reshape>(value);
  const Value source = is_reshaped ? value.producer().input(0) : value;
  const auto* op = produced_by<Dequantize>(source);
  if (op == nullptr || !is_narrow(op->dtype) || !Grid::takes_scale(op->scale)) return std::nullopt;
  return Dequantized{reshape(source.producer().input(0), value.shape()), *op};
}

Value without_round_trip(Value x, const Grid& grid) {
  const std::optional<Dequantized> found = as_dequantized(x);
  return found && found->grid == grid ? found->stored : Value();
}

bool selects_values(const Node& node, DType stored) {
  if (is_view(node) || node.as<Concat>() || node.as<Pad>() || node.as<Gather>()) return true;
  if (const auto* op = node.as<Pool>()) return is_byte(stored) && op->kind == PoolKind::max;
  const auto* op = node.as<Resize>();
  const auto copies = [](const auto& taps) { return !taps || taps->per_output == 1; };
  return op != nullptr && is_byte(stored) && std::ranges::all_of(op->taps, copies);
}

bool finds_position(const Node& node) {
  return node.as<Reduce>() && node.as<Reduce>()->kind >= ReduceKind::arg_max;
}

bool has_quantization(const Graph& graph) {
  return std::ranges::any_of(graph.topological_order(), [](const Node* node) {
    return node->output_count() > 0 && is_narrow(node->output().dtype());
  });
}

}  // namespace dunnock
