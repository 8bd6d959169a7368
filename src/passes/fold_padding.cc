#include <cmath>

#include "graph/rewrite.h"
#include "ops/movement.h"
#include "ops/window.h"
#include "passes/filters.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// Adds the pad behind `image` to `window`, if it fills only spatial axes, and with `neutral`.
bool absorb(Value image, double neutral, Window& window) {
  const auto* op = produced_by<Pad>(image);
  if (op == nullptr || op->mode != PadMode::constant || scalar_of(operand(image, 1)) != neutral) return false;
  if (op->before[0] + op->after[0] + op->before.back() + op->after.back() != 0) return false;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    window.pad_before[axis] += op->before[axis + 1];
    window.pad_after[axis] += op->after[axis + 1];
  }
  return true;
}

Value with_padding_folded(Node& node) {
  const Value image = node.input(0);
  if (const auto* op = layer_of<Conv>(node)) {
    const Filters filters(node);
    const std::optional<double> zero = filters.image_zero() ? scalar_of(filters.image_zero()) : 0;
    Window wider = op->window;
    return zero && absorb(image, *zero, wider) ? filters.convolve(operand(image), wider, op->groups) : Value();
  }
  const auto* op = node.as<Pool>();
  if (op == nullptr) return {};
  PoolAttributes wider = *op;
  if (op->kind == PoolKind::average) {
    // The zeros count towards the average and the window's own padding does not, so there must be none.
    if (!is_unpadded(op->window)) return {};
    wider.kind = PoolKind::padded_average;
  }
  return absorb(image, op->kind == PoolKind::max ? -INFINITY : 0, wider.window) ? apply<Pool>(wider, {operand(image)})
                                                                                : Value();
}

}  // namespace

bool fold_padding(Graph& graph) {
  return rewrite_nodes(graph, with_padding_folded);
}

}  // namespace dunnock
