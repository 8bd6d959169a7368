// The gradients of products, convolutions, pools, attention and recurrences.
#include "ops/constants.h"
#include "ops/decoding.h"
#include "ops/gradients.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/sequences.h"
#include "passes/autodiff/rule.h"
#include "passes/pattern.h"

namespace dunnock::autodiff {
namespace {

Value sum_of_rows(Value dy) {
  return reshape(reduce_sum(dy, Dims::iota(dy.rank() - 1)), {dy.dim(-1)});
}

// With this many rows, transposing the result costs next to nothing.
constexpr int64_t kManyRows = 256;

// The columns of the widest tile.
constexpr int64_t kWidePanel = 64;

// x' y. x gives the columns if y is too narrow to fill the vectors, or if x is much wider: its sums then come free.
Value weights_of_product(Value x, Value y) {
  const bool is_narrow = y.dim(-1) < std::min(x.dim(-1), kWidePanel);
  const bool swaps =
      (is_narrow || (x.dim(-1) >= 4 * y.dim(-1) && y.dim(-1) > kWidePanel)) && x.elements() >= kManyRows * x.dim(-1);
  return swaps ? transpose(outer_product_sum(y, x), {1, 0}) : outer_product_sum(x, y);
}

Values of_matmul(const MatMul& op, const Backward& b) {
  Value weights;
  if (b.wanted[1]) {
    const Value rows = op.transpose_b ? b.dy() : b.x(0);
    const Value columns = op.transpose_b ? b.x(0) : b.dy();
    weights = b.x(1).rank() == 2 ? weights_of_product(rows, columns) : matmul(move_axis(rows, -1, -2), columns);
  }
  // A product whose columns are dy's sums those too.
  const Value product = produced_by<Transpose>(weights) ? operand(weights) : weights;
  const bool has_bias = produced_by<WeightGradient>(product) && op.transpose_b != (product == weights) &&
                        b.dy().elements() >= kManyRows * b.dy().dim(-1);
  return {apply<MatMul>({!op.transpose_b}, {b.dy(), b.x(1)}), weights,
          has_bias ? product.producer().output(1) : sum_of_rows(b.dy())};
}

// From [outputs, size..., channels / groups] to [channels, size..., outputs / groups].
Value swap_channels(Value weights, int64_t groups) {
  const int last = weights.rank() - 1;
  if (groups == weights.dim(0) && weights.dim(last) == 1) return weights;
  if (groups == 1) return transpose(weights, Dims::iota(last + 1).with(0, last).with(last, 0));
  const Shape shape = weights.shape().with(0, groups * weights.dim(last)).with(last, weights.dim(0) / groups);
  const Value grouped = reshape(weights, {groups, shape.back(), -1, weights.dim(last)});
  return reshape(transpose(grouped, {0, 3, 2, 1}), shape);
}

// The window with the padding after it that makes it map an image of the first shape exactly to one of the second.
Window fitted(Window window, const Shape& large, const Shape& small) {
  for (int axis = 0; axis < window.size.size(); ++axis)
    window.pad_after[axis] = WindowAxis(window, axis).reach({0, small[axis + 1]}).end - large[axis + 1];
  return window;
}

Value spread_back(Value dy, Value weights, const ConvAttributes& op, const Shape& image) {
  return conv_transpose(dy, weights, {}, fitted(op.window, image, dy.shape()), op.groups);
}

Values of_conv(const Conv& op, const Backward& b) {
  const Node* both = b.wanted[1] ? &add_node(std::make_shared<WeightGradient>(op), {b.x(), b.dy()}) : nullptr;
  return b.each([&](size_t i) {
    if (i == 0) return spread_back(b.dy(), swap_channels(b.x(1), op.groups), op, b.x().shape());
    if (both == nullptr) return sum_of_rows(b.dy());
    return i == 1 ? move_axis(both->output(0), -1, 0) : both->output(1);
  });
}

// It is the gradient of a convolution, so its own gradient is that convolution.
Values of_conv_transpose(const ConvTranspose& op, const Backward& b) {
  const Dims none = Dims::filled(op.window.size.size(), 0);
  const Value image = pad(b.dy(), Dims{0} + op.window.pad_before + Dims{0}, Dims{0} + op.window.pad_after + Dims{0});
  const ConvAttributes plain = {{op.window.size, op.window.stride, op.window.dilation, none, none}, op.groups};
  return b.each([&](size_t i) {
    if (i == 0) return apply<Conv>(plain, {image, swap_channels(b.x(1), op.groups)});
    return i == 1 ? swap_channels(move_axis(apply<WeightGradient>(plain, {image, b.x()}), -1, 0), op.groups)
                  : sum_of_rows(b.dy());
  });
}

Value of_pool(const Pool& op, const Backward& b) {
  if (op.kind == PoolKind::max) return apply<MaxPoolGradient>(op, {cast(b.x(), b.dy().dtype()), b.dy()});
  const Shape& image = b.x().shape();
  const Value share = pool_shares(b.y().graph(), op, image, b.dy().dtype());
  const Value ones = full(b.y().graph(), b.dy().dtype(), Dims{image.back()} + op.window.size + Dims{1}, 1);
  return spread_back(b.dy() * share, ones, {op.window, image.back()}, image);
}

Values of_attention(const Attention& op, const Backward& b) {
  if (b.x(3) && b.wanted[3]) return through_decomposition(b);
  return add_node(std::make_shared<AttentionGradient>(op), {b.dy(), b.x(0), b.x(1), b.x(2), b.x(3)}).outputs();
}

Values of_lstm(const Lstm&, const Backward& b) {
  if (b.all_dy[2]) return through_decomposition(b);
  Node& back = add_node(std::make_shared<LstmGradient>(),
                        {b.y(2), b.x(Lstm::kWeights), b.y(1), b.x(Lstm::kCell), b.dy_or_zeros(0), b.all_dy[1]});
  const Value sums = back.output(0);
  const Value states = concat({unsqueeze(b.x(Lstm::kHidden), 1), slice(b.y(0), 1, 0, sums.dim(1) - 1)}, 1);
  return {sums, weights_of_product(sums, states), back.output(1), back.output(2)};
}

Values of_stored_matmul(const StoredMatMul& op, const Backward& b) {
  return b.each([&](size_t i) { return i == 0 ? stored_matmul(b.dy(), op.matrix, {}, !op.is_backward) : b.dy(); });
}

Value of_expert_matmul(const ExpertMatMul& op, const Backward& b) {
  return expert_matmul(b.dy(), op.experts, b.x(1), !op.is_backward);
}

Values of_rotate(const Rotate& op, const Backward& b) {
  return b.wanted[1] ? through_decomposition(b) : Values{apply<Rotate>({!op.is_backward}, {b.dy(), b.x(1)})};
}

}  // namespace

Rules layer_rules() {
  return {rule<MatMul, of_matmul>(),
          rule<Conv, of_conv>(),
          rule<ConvTranspose, of_conv_transpose>(),
          rule<Pool, of_pool>(),
          rule<Attention, of_attention>(),
          rule<Lstm, of_lstm>(),
          rule<StoredMatMul, of_stored_matmul>(),
          rule<ExpertMatMul, of_expert_matmul>(),
          rule<Rotate, of_rotate>()};
}

}  // namespace dunnock::autodiff
