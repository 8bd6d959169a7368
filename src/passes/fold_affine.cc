#include <cmath>

#include "core/element.h"
#include "graph/rewrite.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// An infinite factor would turn the terms of a sum into infinities of both signs, and the sum into NaN.
bool is_safe_factor(Value constant, bool divides) {
  const auto is_safe = [&](double x) { return std::isfinite(divides ? 1 / x : x); };
  return std::ranges::all_of(numbers_of<double>(constant), is_safe);
}

Value with_affine_folded(Node& node) {
  const std::optional<WithConstant> with = as_with_constant(node, is_weight);
  if (!with || with->kind > BinaryKind::div ||
      (with->constant_first && with->kind != BinaryKind::add && with->kind != BinaryKind::mul)) {
    return {};
  }
  const Node& layer = with->value.producer();
  if (!layer.as<MatMul>() && !layer.as<Conv>() && !layer.as<ConvTranspose>()) return {};
  Value weights = layer.input(1);
  Value bias = layer.input(2);
  const bool is_wide = weights.dtype() == DType::f32 || weights.dtype() == DType::f64;
  if (!is_wide || !is_weight(weights) || (bias && !is_weight(bias))) return {};
  if (uses_of(with->value).size() > 1 || !varies_only_along(with->constant, -1)) return {};

  if (with->kind == BinaryKind::add || with->kind == BinaryKind::sub) {
    const Value shift = with->kind == BinaryKind::add ? with->vector(-1) : -with->vector(-1);
    bias = bias ? bias + shift : shift;
  } else {
    // Weights that are being trained are scaled on each run, and frozen ones should not come to need a gradient.
    if (is_constant(weights) ? !is_constant(with->constant) : weights.elements() > node.output().elements()) return {};
    if (is_constant(with->constant) && !is_safe_factor(with->constant, with->kind == BinaryKind::div)) return {};

    weights =
        binary(with->kind, weights, along_axis(with->vector(-1), filter_axis(layer.op(), weights), weights.rank()));
    if (bias) bias = binary(with->kind, bias, with->vector(-1));
  }
  return add_node(layer.shared_op(), {layer.input(0), weights, bias}).output();
}

}  // namespace

bool fold_affine(Graph& graph) {
  return rewrite_nodes(graph, with_affine_folded);
}

}  // namespace dunnock
