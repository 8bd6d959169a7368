#include "graph/rewrite.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// The axes, if `value` reduces them in this way.
Dims reduced_axes(Value value, ReduceKind kind) {
  const auto* op = produced_by<Reduce>(value);
  return op != nullptr && op->kind == kind ? op->axes : Dims();
}

// The axis, if it is just one; otherwise -1.
int reduced_axis(Value value, ReduceKind kind) {
  const Dims axes = reduced_axes(value, kind);
  return axes.size() == 1 ? static_cast<int>(axes[0]) : -1;
}

// x, if `value` is x minus its own reduction along `axes`.
Value shifted_by(Value value, ReduceKind kind, const Dims& axes) {
  if (!is_binary(value, BinaryKind::sub)) return {};
  const Value x = operand(value, 0);
  return reduced_axes(operand(value, 1), kind) == axes && operand(operand(value, 1)) == x ? x : Value();
}

// d, if `value` is a mean of d * d.
Value mean_square_of(Value value) {
  if (reduced_axes(value, ReduceKind::mean).empty() || !is_binary(operand(value), BinaryKind::mul)) return {};
  return operand(operand(value), 0) == operand(operand(value), 1) ? operand(operand(value)) : Value();
}

// d / sqrt(mean(d * d) + epsilon), which is a layer norm if d is x - mean(x).
Value norm_of(Value d, Value divisor) {
  if (!is_unary(divisor, UnaryKind::sqrt)) return {};
  Value variance = operand(divisor);
  double epsilon = 0;
  if (const std::optional<WithConstant> with = as_with_constant(variance.producer())) {
    const std::optional<double> number = scalar_of(with->constant);
    if (with->kind != BinaryKind::add || !number) return {};
    epsilon = *number;
    variance = with->value;
  }
  if (mean_square_of(variance) != d) return {};
  const Dims axes = reduced_axes(variance, ReduceKind::mean);
  const Value x = shifted_by(d, ReduceKind::mean, axes);
  const auto norm = [&](Value rows) {
    return standardize(rows, {axes[0]}, static_cast<float>(epsilon), static_cast<bool>(x));
  };
  if (axes.size() == 1) return norm(x ? x : d);
  // The last axes make one row, unless they are those of an image that will be transposed.
  const int first = d.rank() - axes.size();
  if (axes[0] != first || d.elements() == 0 || follows_layer(d)) return {};
  return reshape(norm(reshape(x ? x : d, d.shape().range(0, first) + Dims{-1})), d.shape());
}

// exp(x - max(x)) / sum(exp(x - max(x))).
Value softmax_of(Value powers, Value divisor) {
  const int axis = reduced_axis(divisor, ReduceKind::sum);
  if (axis < 0 || operand(divisor) != powers || !is_unary(powers, UnaryKind::exp)) return {};
  const Value x = shifted_by(operand(powers), ReduceKind::max, {axis});
  return x ? softmax(x, axis) : Value();
}

// (x - max(x)) - log(sum(exp(x - max(x)))).
Value log_softmax_of(Value shifted, Value subtrahend) {
  if (!is_unary(subtrahend, UnaryKind::log)) return {};
  const int axis = reduced_axis(operand(subtrahend), ReduceKind::sum);
  const Value powers = axis >= 0 ? operand(operand(subtrahend)) : Value();
  const Value x = is_unary(powers, UnaryKind::exp) && operand(powers) == shifted
                      ? shifted_by(shifted, ReduceKind::max, {axis})
                      : Value();
  return x ? log_softmax(x, axis) : Value();
}

Value recognize_quotient(Value dividend, Value divisor) {
  const Value norm = norm_of(dividend, divisor);
  return norm ? norm : softmax_of(dividend, divisor);
}

// A norm takes a scale, and after it a bias.
Value absorb_vector(const WithConstant& with) {
  const auto* norm = produced_by<Normalize>(with.value);
  if (norm == nullptr || uses_of(with.value).size() > 1 || !varies_only_along(with.constant, norm->axis)) return {};
  Values operands = with.value.producer().operands();
  const bool fits =
      with.kind == BinaryKind::mul ? operands.size() == 1 : with.kind == BinaryKind::add && operands.size() == 2;
  if (!fits) return {};
  operands.push_back(with.vector(norm->axis));
  return add_node(with.value.producer().shared_op(), operands).output();
}

Value recognized_norm(Node& node) {
  const Value y = node.output();
  if (!is_float(y.dtype())) return {};
  if (const std::optional<WithConstant> with = as_with_constant(node, is_weight)) return absorb_vector(*with);
  if (is_binary(y, BinaryKind::div)) return recognize_quotient(node.input(0), node.input(1));
  if (is_binary(y, BinaryKind::sub)) return log_softmax_of(node.input(0), node.input(1));
  for (int side = 0; side < 2 && is_binary(y, BinaryKind::mul); ++side) {
    const Value reciprocal = node.input(side);
    if (is_binary(reciprocal, BinaryKind::div) && scalar_of(operand(reciprocal)) == 1) {
      return recognize_quotient(node.input(1 - side), operand(reciprocal, 1));
    }
  }
  return {};
}

// The variance of each channel of each image. Its mean then comes from the same pass over the image.
Value recognized_moments(Node& node) {
  const Value d = mean_square_of(node.output());
  const auto op =
      d && d.rank() > 2 && d.dtype() == DType::f32 ? std::make_shared<Moments>(MomentsAttributes{true}) : nullptr;
  if (!op || node.as<Reduce>()->axes != op->axes(d.rank())) return {};
  const Value x = shifted_by(d, ReduceKind::mean, op->axes(d.rank()));
  if (!x) return {};
  const Values moments = add_node(op, {x}).outputs();
  node.graph().replace(operand(d, 1), moments[0]);
  return moments[1];
}

}  // namespace

bool recognize_moments(Graph& graph) {
  return rewrite_nodes(graph, recognized_moments);
}

bool recognize_norms(Graph& graph) {
  return rewrite_nodes(graph, recognized_norm);
}

}  // namespace dunnock
