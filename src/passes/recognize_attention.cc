#include <cmath>

#include "core/axes.h"
#include "graph/rewrite.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// A product of two stacks of matrices with the same leading axes.
bool is_stacked_product(Value value) {
  const auto* op = produced_by<MatMul>(value);
  if (op == nullptr || op->transpose_b || value.producer().inputs().size() != 2) return false;
  const int leading = value.rank() - 2;
  return operand(value, 1).rank() == value.rank() &&
         operand(value, 0).shape().range(0, leading) == operand(value, 1).shape().range(0, leading);
}

// Steps back over reshapes that keep the last two axes.
Value before_regrouping(Value value) {
  while (produced_by<Reshape>(value) && operand(value).rank() >= 2 && operand(value).dim(-1) == value.dim(-1) &&
         operand(value).dim(-2) == value.dim(-2)) {
    value = operand(value);
  }
  return value;
}

// x, if `value` is select(is_nan(x), 0, x).
Value before_zeroing_nan(Value value) {
  if (!produced_by<Select>(value) || scalar_of(operand(value, 1)) != 0) return {};
  const Value x = operand(value, 2);
  const Value test = operand(value, 0);
  const bool tests_nan = is_unary(test, UnaryKind::bit_not) && is_binary(operand(test), BinaryKind::equal) &&
                         operand(test).producer().operands() == Values{x, x};
  return tests_nan ? x : Value();
}

// scale * (q k) + mask.
struct Scores {
  Value product;
  double scale = 1;
  Value mask;
};

std::optional<Scores> match_scores(Value value) {
  const auto unmasked = [&](Value part, Value mask) -> std::optional<Scores> {
    const Product scaled = as_scaled(before_regrouping(part));
    const Value product = before_regrouping(scaled.factors[0]);
    if (!is_stacked_product(product) || part.shape() != value.shape() || uses_of(product).size() > 1)
      return std::nullopt;
    return Scores{product, scaled.scale, mask};
  };
  if (!is_binary(value, BinaryKind::add)) return unmasked(value, {});
  const std::optional<Scores> first = unmasked(operand(value, 0), operand(value, 1));
  return first ? first : unmasked(operand(value, 1), operand(value, 0));
}

// The leading axes as [batch, heads].
Shape as_heads(const Shape& shape) {
  const int rank = shape.size();
  return rank < 4 ? with_rank(shape, 4) : Dims{shape.product(0, rank - 3)} + shape.range(rank - 3, rank);
}

Value recognized_attention(Node& node) {
  if (!is_stacked_product(node.output()) || node.output().dtype() != DType::f32) return {};
  Value weights = before_regrouping(node.input(0));
  const Value with_nan = before_zeroing_nan(weights);
  if (uses_of(weights).size() > 1 || (with_nan && uses_of(with_nan).size() > 3)) return {};
  if (with_nan) weights = with_nan;
  const auto* normalized = produced_by<Softmax>(weights);
  if (normalized == nullptr || normalized->logarithmic || normalized->axis != weights.rank() - 1 || weights.rank() < 2)
    return {};
  const Value logits = before_regrouping(operand(weights));
  const std::optional<Scores> scores = match_scores(logits);
  if (!scores || logits.elements() == 0) return {};

  const Product q = as_scaled(operand(scores->product, 0));
  const Product k = as_scaled(operand(scores->product, 1));
  const auto scale = static_cast<float>(scores->scale * q.scale * k.scale);
  if (!std::isnormal(scale)) return {};
  Shape shape = as_heads(logits.shape());
  Value mask = scores->mask;
  if (mask) {
    // Axes that are merged into the batch must all broadcast, or none.
    const int64_t batches = as_heads(mask.shape())[0];
    if (batches != 1 && batches != shape[0]) return {};
    mask = reshape(mask, as_heads(mask.shape()));
  }
  // A cache of keys and values that lies head by head is read in place, each head as a sample of its own.
  if (shape[2] < shape[3] && !produced_by<Transpose>(before_regrouping(node.input(1)))) {
    if (mask && mask.dim(0) * mask.dim(1) > 1) {
      const Dims rows = mask.shape().range(2, 4);
      mask = reshape(broadcast(mask, shape.range(0, 2) + rows), Dims{shape[0] * shape[1], 1} + rows);
    }
    shape = shape.with(0, shape[0] * shape[1]).with(1, 1);
  }
  const auto per_head = [&](Value x) { return reshape(x, {shape[0], shape[1], x.dim(-2), x.dim(-1)}); };
  const Value keys = transpose(per_head(k.factors[0]), {0, 1, 3, 2});
  const Value y = apply<Attention>(
      {shape[1], scale, static_cast<bool>(with_nan)},
      {merge_heads(per_head(q.factors[0])), merge_heads(keys), merge_heads(per_head(node.input(1))), mask});
  return reshape(split_heads(y, shape[1]), node.output().shape());
}

}  // namespace

bool recognize_attention(Graph& graph) {
  return rewrite_nodes(graph, recognized_attention);
}

}  // namespace dunnock
