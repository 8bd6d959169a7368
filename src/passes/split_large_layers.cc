#include "eval/parts.h"
#include "graph/rewrite.h"
#include "ops/decoding.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "passes/passes.h"

namespace dunnock {
namespace {

// The widest panel of any instruction set.
constexpr int64_t kFilterUnit = 64;

// Packing reads it row by row, so only the limit for one step holds.
Value split_stored(const Node& node, const StoredMatMul& op, int64_t largest) {
  const int64_t filters = op.matrix.rows();
  const int64_t count =
      std::min(ceil_div(filters * bytes_of(op.matrix.encoding(), op.matrix.columns()), largest), filters / kFilterUnit);
  if (count < 2) return {};
  Values results;
  Value sum = node.input(1);
  for (int64_t i = 0; i < count; ++i) {
    const Range own = share_of(filters, i, count, kFilterUnit);
    const auto cut = [&](Value x) { return x ? slice(x, 1, own.begin, own.size()) : x; };
    if (op.is_backward) {
      sum = stored_matmul(cut(node.input(0)), op.matrix.part(own), sum, true);
    } else {
      results.push_back(stored_matmul(node.input(0), op.matrix.part(own), cut(node.input(1))));
    }
  }
  return op.is_backward ? sum : concat(results, 1);
}

Value split(const Node& node, int64_t largest_matrix, int64_t largest_filters) {
  if (const auto* op = node.as<StoredMatMul>()) return split_stored(node, *op, largest_filters);
  const Conv* convolution = layer_of<Conv>(node);
  const bool fits =
      convolution != nullptr ? convolution->groups == 1 : layer_of<MatMul>(node) && node.input(1).rank() == 2;
  const auto* stored = fits ? produced_by<ConstantOp>(node.input(1)) : nullptr;
  if (stored == nullptr) return {};
  const int64_t filters = node.output().dim(-1);
  const int64_t count =
      std::min(ceil_div(node.input(1).type().bytes(), convolution != nullptr ? largest_filters : largest_matrix),
               filters / kFilterUnit);
  const int axis = filter_axis(node.as<IntegerLayer>() ? *node.as<IntegerLayer>()->layer : node.op(), node.input(1));
  if (count < 2 || !part_of(stored->constant, axis, {0, filters})) return {};
  Values results;
  for (int64_t i = 0; i < count; ++i) {
    const Range own = share_of(filters, i, count, kFilterUnit);
    Values operands = node.operands();
    operands[1] = node.graph().add_constant(part_of(stored->constant, axis, own));
    for (size_t j = 2; j < std::min<size_t>(operands.size(), IntegerOperands::kInputZero); ++j) {
      if (operands[j].elements() > 1) operands[j] = slice(operands[j], 0, own.begin, own.size());
    }
    results.push_back(add_node(node.shared_op(), operands).output());
  }
  return concat(results, -1);
}

}  // namespace

bool split_large_layers(Graph& graph, int64_t largest_matrix, int64_t largest_filters) {
  return rewrite_nodes(graph, [&](Node& node) { return split(node, largest_matrix, largest_filters); });
}

}  // namespace dunnock
