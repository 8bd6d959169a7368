// Dequantisation moves down and quantisation moves up, past the operations that only select values, so that those work
// on integers. None of these steps changes a result.
#include <cmath>

#include "graph/rewrite.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/quantized_pattern.h"

namespace dunnock {
namespace {

// Real graphs have a few views in front of a quantisation. The limit bounds the recursion.
constexpr int kMaxHoistedSteps = 12;

// The stored value for `value` on this grid, if that is exact and costs nothing.
Value stored_on(Value value, const Grid& grid) {
  if (const std::optional<Dequantized> found = as_dequantized(value))
    return found->grid == grid ? found->stored : Value();
  const std::optional<double> number = scalar_of(value);
  if (!number || static_cast<float>(grid.nearest(*number) - grid.zero) * grid.scale != *number) return {};
  return full(value.graph(), grid.dtype, value.shape(), grid.nearest(*number));
}

// Rows of a table that has scales for each row.
Value gather_codes(const Node& node, int axis) {
  std::optional<Coded> table = produced_by<DequantizeBlocks>(node.input(0)) ? as_coded(node.input(0)) : std::nullopt;
  if (!table || (table->block[axis] != 1 && table->block[axis] < table->codes.dim(axis))) return {};
  table->block[axis] = 1;
  for (Value* part : {&table->codes, &table->scales, &table->zeros}) {
    if (part->dim(axis) > 1 || part == &table->codes) *part = gather(*part, node.input(1), axis);
  }
  return table->decoded();
}

Value sink(Node& node) {
  const std::optional<Dequantized> first = as_dequantized(node.input(0));
  if (!first) return node.as<Gather>() ? gather_codes(node, node.as<Gather>()->axis) : Value();
  if (!selects_values(node, first->grid.dtype) && !finds_position(node)) return {};
  Values operands = node.operands();
  for (Value& operand : operands) {
    if (operand.dtype() == DType::f32) operand = stored_on(operand, first->grid);
    if (!operand) return {};
  }
  Node& moved = add_node(node.shared_op(), operands);
  return finds_position(node) ? moved.output() : apply<Dequantize>(first->grid, {moved.output()});
}

struct Clamped {
  Value value;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

std::optional<Clamped> as_clamped(Value x) {
  if (const Activation* op = as_activation(x, ActivationKind::clamp)) return Clamped{operand(x), op->a, op->b};
  const std::optional<WithConstant> with = as_with_constant(x.producer());
  const std::optional<double> limit = with ? scalar_of(with->constant) : std::nullopt;
  if (!with || !limit) return std::nullopt;
  if (with->kind == BinaryKind::max) return Clamped{.value = with->value, .low = *limit};
  return with->kind == BinaryKind::min ? std::optional(Clamped{.value = with->value, .high = *limit}) : std::nullopt;
}

Value quantize_early(Value x, Grid grid, int steps) {
  const Node& node = x.producer();
  if (const Value stored = without_round_trip(x, grid)) return stored;
  if (steps == 0 || is_constant(x)) return quantize(x, grid);
  if (const std::optional<Clamped> clamped = as_clamped(x); clamped && clamped->low <= clamped->high) {
    grid = {grid.dtype, grid.scale, grid.zero, grid.nearest(clamped->low), grid.nearest(clamped->high)};
    return quantize_early(clamped->value, grid, steps - 1);
  }
  if (uses_of(x).size() > 1 || !(node.as<Reshape>() || node.as<Transpose>() || node.as<Concat>()))
    return quantize(x, grid);
  Values operands = node.operands();
  for (Value& operand : operands) operand = quantize_early(operand, grid, steps - 1);
  Node& moved = add_node(node.shared_op(), operands);
  moved.origins = node.origins;
  return moved.output();
}

Value move(Node& node) {
  const auto* op = node.as<Quantize>();
  if (op == nullptr) return sink(node);
  const Value moved = quantize_early(node.input(0), *op, kMaxHoistedSteps);
  return produced_by<Quantize>(moved) && operand(moved) == node.input(0) ? Value() : moved;
}

}  // namespace

bool move_quantization(Graph& graph) {
  return rewrite_nodes(graph, move);
}

}  // namespace dunnock
