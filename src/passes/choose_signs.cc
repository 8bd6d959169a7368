// int8 and uint8 hold the same grids, 128 apart. Between a quantisation and its readers, either will do.
#include <unordered_map>

#include "core/disjoint_sets.h"
#include "core/machine.h"
#include "graph/origins.h"
#include "passes/passes.h"
#include "passes/quantized_pattern.h"

namespace dunnock {
namespace {

constexpr DType kOther = kDotOperand == DType::u8 ? DType::i8 : DType::u8;
constexpr int32_t kShift = kDotOperand == DType::u8 ? 128 : -128;

bool is_member(Value value) {
  return value.dtype() == kOther && !is_constant(value);
}

bool is_mover(const Node& node) {
  return node.output_count() == 1 && is_member(node.output()) && selects_values(node, kOther);
}

// For each node, true if its result belongs to a connected set of tensors that can all change their sign.
std::vector<bool> find_free_values(const Nodes& order, int id_limit) {
  DisjointSets sets(id_limit);
  for (const Node* node : order) {
    for (const Value input : node->inputs()) {
      if (is_member(input) && is_mover(*node)) sets.join(input.producer().id(), node->id());
    }
  }
  const auto takes_either = [](const Use& use) {
    return is_mover(*use.node) || use.node->as<Dequantize>() || finds_position(*use.node);
  };
  std::vector<bool> is_free(id_limit, true);
  for (const Node* node : order) {
    const bool gives_either = is_mover(*node) || (node->as<Quantize>() && is_member(node->output()));
    if (!gives_either || !std::ranges::all_of(node->uses(), takes_either)) is_free[sets.root(node->id())] = false;
  }
  for (const Node* node : order) is_free[node->id()] = is_free[sets.root(node->id())];
  return is_free;
}

Grid shifted(const Grid& grid) {
  return {kDotOperand, grid.scale, grid.zero + kShift, grid.low + kShift, grid.high + kShift};
}

OpPtr shifted_op(const Node& node) {
  if (const auto* op = node.as<Quantize>()) return std::make_shared<Quantize>(shifted(*op));
  const auto* op = node.as<Dequantize>();
  return op != nullptr ? std::make_shared<Dequantize>(shifted(*op)) : node.shared_op();
}

}  // namespace

bool choose_signs(Graph& graph) {
  const Nodes order = graph.topological_order();
  const std::vector<bool> is_free = find_free_values(order, graph.id_limit());
  std::unordered_map<Value, Value, ValueHash> changed;
  for (const Node* node : order) {
    const auto is_changed = [&](Value input) { return changed.contains(input); };
    if (!is_free[node->id()] && std::ranges::none_of(node->inputs(), is_changed)) continue;
    Values operands = node->operands();
    for (Value& operand : operands) {
      if (operand.dtype() != kOther) continue;
      operand = is_changed(operand) ? changed[operand] : cast(cast(operand, DType::i32) + kShift, kDotOperand);
    }
    Node& copy = add_node(shifted_op(*node), operands);
    copy.origins = node->origins;
    if (is_free[node->id()]) {
      changed[node->output()] = copy.output();
    } else {
      graph.replace(node->output(), copy.output());
    }
  }
  return !changed.empty();
}

}  // namespace dunnock
