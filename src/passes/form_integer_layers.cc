// Convolutions, products, sums and averages of dequantised tensors become exact sums of their integers. The results
// are real, until form_integer_results joins them with the quantisation after them.
#include <cmath>

#include "core/axes.h"
#include "core/element.h"
#include "graph/rewrite.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/integer_layers.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "passes/quantized_pattern.h"

namespace dunnock {
namespace {

// Past this many terms, real data could overflow an int32 sum.
constexpr int64_t kMaxDepth = 1 << 16;
// Converters cap a bias near 2^30, which leaves room for the sums.
constexpr double kMaxBias = 0x1.8p30;

// A vector with one entry, if all of them are known to be equal.
Value collapsed(Value parameters) {
  const Value vector = reshape(parameters, {-1});
  if (!is_constant(vector) || vector.dim(0) == 1) return vector;
  const std::vector<double> numbers = numbers_of<double>(vector);
  const bool is_uniform = std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
  return is_uniform ? full(vector.graph(), vector.dtype(), {1}, numbers[0]) : vector;
}

// Adds a constant vector of reals to a layer's result. It joins the sums if it is a whole number of their steps.
Value plus_bias(Value y, Value bias) {
  const auto* op = produced_by<IntegerLayer>(y);
  if (op == nullptr || y.dtype() != DType::f32 || !is_constant(bias) || uses_of(y).size() > 1) return {};
  IntegerOperands operands = IntegerOperands::of(y.producer());
  if (!is_constant(operands.multiplier) || scalar_of(operands.bias) != 0) return {};
  const std::vector<double> reals = numbers_of<double>(bias);
  const std::vector<double> steps = numbers_of<double>(operands.multiplier);
  if (!std::ranges::all_of(reals, [](double real) { return std::isfinite(real); })) return {};
  operands.bias = reshape(bias, {-1});
  std::vector<int32_t> counts(std::max(reals.size(), steps.size()));
  for (size_t i = 0; i < counts.size(); ++i) {
    const double real = reals[reals.size() > 1 ? i : 0];
    const double count = real == 0 ? 0 : real / steps[steps.size() > 1 ? i : 0];
    const double rounded = count + 0x1.8p52 - 0x1.8p52;  // To the nearest whole number, with no call.
    if (!(std::abs(count) < kMaxBias && std::abs(count - rounded) <= 1e-5 * std::abs(count)))
      return integer_layer(op->layer, operands, op->output);
    counts[i] = static_cast<int32_t>(rounded);
  }
  const Tensor tensor = Tensor::from({std::ssize(counts)}, counts);
  operands.bias = y.graph().add_constant(tensor);
  return integer_layer(op->layer, operands, op->output);
}

Value times_factor(Value y, Value factor) {
  if (y.dtype() != DType::f32 || uses_of(y).size() > 1) return {};
  IntegerOperands operands = IntegerOperands::of(y.producer());
  if (operands.bias.dtype() == DType::f32) return {};
  operands.multiplier = operands.multiplier * reshape(factor, {-1});
  return integer_layer(produced_by<IntegerLayer>(y)->layer, operands, {});
}

Value exact_layer(OpPtr layer, const Coded& x, const Coded& weights) {
  Graph& graph = x.codes.graph();
  const Value multiplier =
      x.scales ? reshape(x.scales, {1}) * reshape(weights.scales, {-1}) : full(graph, DType::f32, {1}, 1);
  const IntegerOperands operands = {
      x.codes, weights.codes, full(graph, DType::i32, {1}, 0), collapsed(weights.zeros), multiplier, x.zeros};
  return integer_layer(std::move(layer), operands, {x.scales ? DType::f32 : DType::i32});
}

// A 16-bit tensor less its zero point is 256 times one 8-bit tensor plus another, each with a zero point of its own.
std::array<Coded, 2> split_into_bytes(const Coded& x, int32_t zero) {
  const Value stored = cast(x.codes, DType::f32);
  const Value high = floor(stored * (1.0 / 256));
  const auto part = [&](Value values, DType dtype, int64_t own_zero, double factor) {
    return Coded::with_broadcast(quantize(values, Grid::of(dtype)), x.scales * factor,
                                 full(stored.graph(), dtype, x.zeros.shape(), static_cast<double>(own_zero)));
  };
  return {part(high, x.codes.dtype() == DType::i16 ? DType::i8 : DType::u8, zero >> 8, 256),
          part(stored - high * 256, DType::u8, zero & 255, 1)};
}

bool fits_integer_layer(const Node& node, const Coded& x, const Coded& weights) {
  const int axis = filter_axis(node.op(), weights.codes);
  const int64_t depth = node.as<MatMul>() ? x.codes.dim(-1) : weights.codes.elements() / weights.codes.dim(axis);
  // One zero point has to serve all the terms of a sum.
  const bool is_by_row = node.as<MatMul>() ? x.zeros.dim(-1) == 1 : x.varies_only_along(0);
  const bool has_scalars = x.varies_only_along(-1) || (!x.scales && is_by_row);
  const bool has_vectors =
      weights.varies_only_along(axis) && (weights.block[axis] == 1 || weights.varies_only_along(-1));
  if (!has_scalars || !has_vectors || !is_byte(weights.codes.dtype())) return false;
  if (x.zeros.dtype() != x.codes.dtype() || weights.zeros.dtype() != weights.codes.dtype()) return false;
  if (!x.scales) return is_byte(x.codes.dtype());
  // The zeros that a transposed convolution puts between its taps are one number.
  if (node.as<ConvTranspose>() && collapsed(weights.zeros).elements() > 1) return false;
  return depth <= kMaxDepth && is_constant(x.scales) && is_constant(x.zeros) && is_constant(weights.scales);
}

// The weights stay narrow in memory, and the arithmetic is in fp32.
Value weight_only_product(const Node& node, Coded weights) {
  if (!node.as<MatMul>() || !weights.scales || node.input(1).rank() != 2 || !is_constant(node.input(1))) return {};
  if (!is_byte(weights.codes.dtype())) return {};
  if (!node.as<MatMul>()->transpose_b) weights = weights.transposed({1, 0});
  return apply<BlockMatMul>({weights.block, weights.bits},
                            {node.input(0), weights.codes, weights.scales, weights.zeros});
}

Value form_layer(const Node& node) {
  const std::optional<Coded> weights = as_coded(node.input(1));
  if (!weights || node.output().elements() == 0) return {};
  const std::optional<Coded> x = as_coded(node.input(0));
  Value y;
  if (!x || !fits_integer_layer(node, *x, *weights)) {
    y = weight_only_product(node, *weights);
  } else if (is_byte(x->codes.dtype())) {
    y = exact_layer(node.shared_op(), *x, *weights);
  } else {
    const auto [high, low] = split_into_bytes(*x, static_cast<int32_t>(scalar_of(x->zeros).value_or(0)));
    y = exact_layer(node.shared_op(), high, *weights) + exact_layer(node.shared_op(), low, *weights);
  }
  if (!y || !node.input(2)) return y;
  const Value biased = plus_bias(y, node.input(2));
  return biased ? biased : y + node.input(2);
}

Value exact_sum(const Dequantized& x, const Dims& axes, bool averages) {
  const auto count = static_cast<double>(permute(x.stored.shape(), axes).product());
  if (count == 0 || count * (x.grid.high - x.grid.low) > INT32_MAX) return {};
  const auto scale = static_cast<float>(x.grid.scale / (averages ? count : 1));
  return dequantize(apply<IntegerSum>({axes, x.grid.zero}, {x.stored}), scale, 0);
}

// An average is a depthwise convolution with weights of 1.
Value exact_average(const Node& node, const PoolAttributes& op, const Dequantized& x) {
  const Shape& image = x.stored.shape();
  const bool lies_inside = is_unpadded(op.window) && std::ranges::max(op.overhang) <= 0;
  if (lies_inside && op.window.size == spatial_dims(image)) {
    return exact_sum(x, Dims::iota(image.size() - 1).range(1, image.size() - 1), true);
  }
  const int64_t taps = op.window.size.product();
  if (!is_byte(x.grid.dtype) || taps > kMaxDepth || node.output().elements() == 0) return {};
  Graph& graph = node.graph();
  Window window = op.window;
  for (int axis = 0; axis < window.size.size(); ++axis)
    window.pad_after[axis] += std::max<int64_t>(op.overhang[axis], 0);
  const Value ones = full(graph, DType::i8, Dims{image.back()} + window.size + Dims{1}, 1);
  const IntegerOperands operands = {
      x.stored,
      ones,
      full(graph, DType::i32, {1}, 0),
      full(graph, DType::i8, {1}, 0),
      full(graph, DType::f32, {1}, x.grid.scale / (lies_inside ? static_cast<double>(taps) : 1)),
      full(graph, x.grid.dtype, Shape::filled(image.size(), 1), x.grid.zero)};
  const Value sums = integer_layer(std::make_shared<Conv>(ConvAttributes{window, image.back()}), operands, {});
  if (sums.shape() != node.output().shape()) return {};
  return lies_inside ? sums : sums * pool_shares(graph, op, image, DType::f32);
}

Value as_integer_layer(Node& node) {
  if (node.as<Conv>() || node.as<ConvTranspose>() || node.as<MatMul>()) return form_layer(node);
  if (const std::optional<WithConstant> with = as_with_constant(node)) {
    if (!produced_by<IntegerLayer>(with->value) || !varies_only_along(with->constant, -1)) return {};
    if (with->kind == BinaryKind::mul) return times_factor(with->value, with->constant);
    return with->kind == BinaryKind::add ? plus_bias(with->value, with->constant) : Value();
  }
  const Value input = node.input(0);
  if (const auto* op = produced_by<IntegerLayer>(input); op != nullptr && node.as<Cast>()) {
    const bool fits = input.dtype() == DType::i32 && node.output().dtype() == DType::f32 && uses_of(input).size() == 1;
    return fits ? integer_layer(op->layer, IntegerOperands::of(input.producer()), {}) : Value();
  }
  const std::optional<Dequantized> x = as_dequantized(input);
  if (const auto* op = node.as<Reduce>(); x && op != nullptr && op->kind <= ReduceKind::mean) {
    return exact_sum(*x, op->axes, op->kind == ReduceKind::mean);
  }
  const auto* op = node.as<Pool>();
  return x && op != nullptr && op->kind >= PoolKind::average ? exact_average(node, *op, *x) : Value();
}

}  // namespace

bool form_integer_layers(Graph& graph) {
  return rewrite_nodes(graph, as_integer_layer);
}

}  // namespace dunnock
