// Matrix products, convolutions and pools.
#include "backends/tosa/lowering.h"

namespace dunnock::tosa {
namespace {

// The limit of the level 8K on strides and on the reach of a window.
constexpr int64_t kMaxReach = 8192;

Ints with_height(Ints shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  return shape;
}

int32_t sum_type(const Tensor& x) {
  return static_cast<int32_t>(x.type == Type::f32 ? Type::f32 : Type::i32);
}

// A window over at least two axes, as TOSA takes it.
struct Geometry : plugin::Window {
  explicit Geometry(const Node& node) : Window(node.attributes()), result(with_height(node.output().shape())) {
    if (size.size() == 1) {
      for (Ints* list : {&size, &stride, &dilation}) list->insert(list->begin(), 1);
      for (Ints* list : {&pad_before, &pad_after}) list->insert(list->begin(), 0);
    }
    for (size_t axis = 0; axis < size.size(); ++axis)
      need(size[axis] * dilation[axis] <= kMaxReach && stride[axis] <= kMaxReach, "its window is too large for TOSA");
  }

  // The last window has to end where the padding does, so this cuts the image or changes the padding after it.
  Tensor fit(Lowering& to, const Tensor& image) {
    const Tensor x = to.reshape(image, with_height(image.shape));
    Ints kept = x.shape;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const int64_t reach =
          (result[axis + 1] - 1) * stride[axis] + (size[axis] - 1) * dilation[axis] + 1 - pad_before[axis];
      need(pad_before[axis] >= 0 && reach > 0, "TOSA has no such padding");
      kept[axis + 1] = std::min(kept[axis + 1], reach);
      padding.insert(padding.end(), {pad_before[axis], reach - kept[axis + 1]});
    }
    return to.slice(x, Ints(x.rank()), kept);
  }

  Ints result;
  Ints padding;
};

Tensor convolve(Lowering& to, Op op, const Tensor& x, const Weights& w, const Ints& result, std::vector<Field> fields) {
  fields.insert(fields.end(), {false, sum_type(x)});
  return to.add(
      op, {x, w.filters, w.bias, to.zero_point(x.type, w.input_zero), to.zero_point(w.filters.type, w.filter_zero)},
      static_cast<Type>(sum_type(x)), result, fields);
}

Tensor convolution(Lowering& to, const Node& node, Weights w) {
  Geometry g(node);
  need(g.size.size() == 2 || g.size.size() == 3, "TOSA convolves over 1 to 3 axes");
  const Tensor x = g.fit(to, to.operand(node));
  const int64_t groups = node.attributes().integer("groups");
  const int64_t filters = g.result.back() / groups;
  const int64_t channels = x.shape.back() / groups;
  const std::vector<Field> fields = {g.padding, g.stride, g.dilation};
  w.filters = to.reshape(w.filters, with_height(w.filters.shape));
  if (groups > 1 && channels == 1 && x.rank() == 4) {
    w.filters = to.reshape(to.transpose(w.filters, {1, 2, 0, 3}), {g.size[0], g.size[1], groups, filters});
    return convolve(to, Op::depthwise_conv2d, x, w, g.result, fields);
  }
  std::vector<Tensor> parts;
  g.result.back() = filters;
  for (int64_t group = 0; group < groups; ++group) {
    const Weights own = {to.slice(w.filters, 0, group * filters, filters),
                         w.bias.elements() == 1 ? w.bias : to.slice(w.bias, 0, group * filters, filters), w.input_zero,
                         w.filter_zero};
    parts.push_back(convolve(to, x.rank() == 4 ? Op::conv2d : Op::conv3d,
                             to.slice(x, x.rank() - 1, group * channels, channels), own, g.result, fields));
  }
  return to.concat(parts, x.rank() - 1);
}

Tensor transposed_convolution(Lowering& to, const Node& node, Weights w) {
  const Geometry g(node);
  need(g.dilation == Ints{1, 1} && node.attributes().integer("groups") == 1,
       "TOSA's transposed convolution has 2 axes, one group and no dilation");
  const Tensor x = to.reshape(to.operand(node), with_height(node.input().shape()));
  Ints extension;
  for (int axis = 0; axis < 2; ++axis) {
    need(std::max(g.pad_before[axis], g.pad_after[axis]) < g.size[axis], "TOSA has no such padding");
    extension.insert(extension.end(), {-g.pad_before[axis], -g.pad_after[axis]});
  }
  w.filters = to.reshape(w.filters, with_height(w.filters.shape));
  return convolve(to, Op::transpose_conv2d, x, w, g.result, {extension, g.stride});
}

Tensor matrix_product(Lowering& to, const Node& node, Weights w) {
  const Tensor a = to.operand(node);
  const bool is_transposed = node.attributes().integer("transpose_b") != 0;
  const int64_t depth = a.shape.back();
  const int64_t columns = node.output().dim(-1);
  const int64_t rows = node.output().elements() / columns;
  // One matrix is a layer's weights, which NPUs take as a convolution.
  if (w.filters.elements() == depth * columns) {
    const Tensor matrix = is_transposed ? w.filters : to.transpose(to.reshape(w.filters, {depth, columns}), {1, 0});
    w.filters = to.reshape(matrix, {columns, 1, 1, depth});
    return convolve(to, Op::conv2d, to.reshape(a, {1, rows, 1, depth}), w, {1, rows, 1, columns},
                    {Ints(4), Ints{1, 1}, Ints{1, 1}});
  }
  const int64_t batches = rows / node.output().dim(-2);
  const auto stacked = [&](const Tensor& x) {
    Ints shape = node.output().shape();
    std::copy_n(x.shape.rbegin(), 2, shape.rbegin());
    return to.reshape(to.broadcast(x, shape), {batches, shape.rbegin()[1], shape.back()});
  };
  const Tensor b = to.transpose(stacked(w.filters), is_transposed ? Ints{0, 2, 1} : Ints{0, 1, 2});
  const Tensor sums =
      to.add(Op::matmul, {stacked(a), b, to.zero_point(a.type, w.input_zero), to.zero_point(b.type, w.filter_zero)},
             static_cast<Type>(sum_type(a)), {batches, rows / batches, columns});
  return node.input_count() > 2 ? to.binary(Op::add, sums, to.reshape(w.bias, {1, 1, w.bias.elements()})) : sums;
}

Tensor float_layer(Lowering& to, const Node& node) {
  need(node.input().dtype() == DNK_FLOAT32, "TOSA has layers on floats and on int8 only");
  return apply_layer(to, node,
                     {to.operand(node, 1), node.input_count() > 2 ? to.operand(node, 2) : to.zero_point(Type::f32)});
}

Tensor pooled(Lowering& to, Op op, Geometry g, const Tensor& image, int64_t zero) {
  need(g.dilation == Ints{1, 1}, "TOSA pools over 1 or 2 axes, with no dilation");
  const Tensor x = g.fit(to, image);
  for (size_t i = 0; i < g.padding.size(); ++i) need(g.padding[i] < g.size[i / 2], "TOSA has no such padding");
  if (op == Op::max_pool2d) return to.add(op, {x}, x.type, g.result, {g.size, g.stride, g.padding, kPropagateNan});
  return to.add(op, {x, to.zero_point(x.type, zero), to.zero_point(x.type, zero)}, x.type, g.result,
                {g.size, g.stride, g.padding, sum_type(x)});
}

Tensor pool(Lowering& to, const Node& node) {
  Tensor x = to.operand(node);
  Geometry g(node);
  if (node.op() == "max_pool" && x.type != Type::i32 && x.type != Type::boolean)
    return pooled(to, Op::max_pool2d, g, x, 0);
  need(x.type == Type::f32 && g.size.size() == 2, "TOSA has no such pool");
  if (node.op() == "average_pool") return average_pool(to, node, x, 0);
  // Here the padding counts, so it is spelled out. The overhang does not, which makes no difference to a sum.
  const bool sums = node.op() == "sum_pool";
  Ints after = {0, g.pad_after[0], g.pad_after[1], 0};
  const Ints overhang = node.attributes().integers("overhang");
  for (size_t i = 0; sums && i < overhang.size(); ++i) after[3 - overhang.size() + i] += overhang[i];
  x = to.pad(to.reshape(x, with_height(x.shape)), {0, g.pad_before[0], g.pad_before[1], 0}, after,
             to.zero_point(Type::f32));
  g.pad_before = {0, 0};
  x = pooled(to, Op::avg_pool2d, g, x, 0);
  return sums ? to.binary(Op::mul, x, static_cast<double>(plugin::product(g.size))) : x;
}

}  // namespace

Tensor apply_layer(Lowering& to, const Node& node, const Weights& weights) {
  if (node.op().ends_with("matmul")) return matrix_product(to, node, weights);
  return node.op().ends_with("conv") ? convolution(to, node, weights) : transposed_convolution(to, node, weights);
}

Tensor average_pool(Lowering& to, const Node& node, const Tensor& x, int64_t zero) {
  return pooled(to, Op::avg_pool2d, Geometry(node), x, zero);
}

Rules layer_rules() {
  return {{"matmul", float_layer}, {"conv", float_layer},  {"conv_transpose", float_layer}, {"max_pool", pool},
          {"sum_pool", pool},      {"average_pool", pool}, {"padded_average_pool", pool}};
}

}  // namespace dunnock::tosa
