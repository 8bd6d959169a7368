#include "graph/rewrite.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// x, if `value` is x[batch, heads, 1, rows, columns] with each head repeated in place.
Value before_repeating(Value value) {
  if (!produced_by<Reshape>(value) || !produced_by<Broadcast>(operand(value)) || operand(value).rank() != 5) return {};
  const Shape& repeated = operand(value).shape();
  const Value x = operand(operand(value));
  const bool fits = x.shape() == repeated.with(2, 1) &&
                    value.shape() == Shape{repeated[0], repeated[1] * repeated[2], repeated[3], repeated[4]};
  return fits ? x : Value();
}

Value with_shared_heads(Node& node) {
  const Value a = node.input(0);
  if (!node.as<MatMul>() || node.as<MatMul>()->transpose_b || node.input(2) || a.rank() != 4 || a.dim(2) != 1)
    return {};
  const Product scaled = as_scaled(node.input(1));
  const Value b = scaled.factors[0];
  const bool is_turned = produced_by<Transpose>(b) && produced_by<Transpose>(b)->order == Dims{0, 1, 3, 2};
  const Value single = before_repeating(is_turned ? operand(b) : b);
  if (!single || b.shape().range(0, 2) != a.shape().range(0, 2) || single.elements() == 0) return {};
  const Value rows = reshape(scaled.scale == 1 ? a : a * scaled.scale, {single.dim(0), single.dim(1), -1, a.dim(3)});
  return reshape(apply<MatMul>({is_turned}, {rows, squeeze(single, 2)}), node.output().shape());
}

}  // namespace

bool share_repeated_heads(Graph& graph) {
  return rewrite_nodes(graph, with_shared_heads);
}

}  // namespace dunnock
