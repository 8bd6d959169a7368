// Convolutions, products, pools, reductions and norms as ONNX operators.
#include "formats/onnx/emitter.h"
#include "formats/standard_layer.h"
#include "ops/activation.h"
#include "ops/coded.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace dunnock::onnx {
namespace {

Attributes window_attributes(const Window& window, bool has_dilations = true) {
  Attributes attributes = {ints_attribute("kernel_shape", window.size), ints_attribute("strides", window.stride),
                           ints_attribute("pads", window.pad_before + window.pad_after)};
  if (has_dilations) attributes.push_back(ints_attribute("dilations", window.dilation));
  return attributes;
}

std::string_view emit_transposed(const Emitter& out, ConvAttributes op) {
  Dims extra = op.window.pad_after;
  for (int axis = 0; axis < extra.size(); ++axis) {
    extra[axis] = std::max<int64_t>(-extra[axis], 0);
    op.window.pad_after[axis] += extra[axis];
    if (op.window.pad_before[axis] < 0 || extra[axis] >= op.window.stride[axis]) return "";
  }
  Attributes attributes = window_attributes(op.window);
  attributes.insert(attributes.end(), {int_attribute("group", op.groups), ints_attribute("output_padding", extra)});
  return out.apply("ConvTranspose", attributes);
}

std::string_view emit_pool(const Emitter& out, const Pool& op) {
  const bool is_max = op.kind == PoolKind::max;
  if (std::ranges::max(op.overhang) > 0 || (!is_max && op.window.dilation.product() > 1)) return "";
  Attributes attributes = window_attributes(op.window, is_max);
  if (is_max) return out.apply("MaxPool", attributes);
  attributes.push_back(int_attribute("count_include_pad", op.kind != PoolKind::average ? 1 : 0));
  const std::string_view mean = out.apply("AveragePool", attributes);
  return op.kind == PoolKind::sum ? out.add("Mul", {mean, out.number(static_cast<double>(op.window.size.product()))})
                                  : mean;
}

std::string_view emit_window(const Emitter& out, const Op& layer) {
  if (const auto* op = layer.as<Pool>()) return emit_pool(out, *op);
  if (const auto* op = layer.as<ConvTranspose>()) return emit_transposed(out, *op);
  Attributes attributes = window_attributes(layer.as<Conv>()->window);
  attributes.push_back(int_attribute("group", layer.as<Conv>()->groups));
  return out.apply("Conv", attributes);
}

// A stack of matrices has its right-hand side untransposed.
std::string_view emit_product(const Emitter& out, const MatMul& op) {
  if (out.node.output().rank() == 2) return out.apply("Gemm", {int_attribute("transB", op.transpose_b ? 1 : 0)});
  const std::string_view product = out.add("MatMul", {out.inputs[0], out.inputs[1]});
  return out.inputs.size() > 2 ? out.add("Add", {product, out.inputs[2]}) : product;
}

std::string_view emit_reduce(const Emitter& out, const Reduce& op) {
  constexpr std::string_view kNames[] = {"ReduceSum",  "ReduceMean", "ReduceMax", "ReduceMin",
                                         "ReduceProd", "ArgMax",     "ArgMin"};
  const std::string_view name = kNames[static_cast<int>(op.kind)];
  if (out.node.input(0).dtype() == DType::boolean) return "";
  if (op.kind == ReduceKind::sum) return out.add(name, {out.inputs[0], out.list(op.axes)});
  return out.apply(
      name, {op.kind >= ReduceKind::arg_max ? int_attribute("axis", op.axes[0]) : ints_attribute("axes", op.axes)});
}

std::string_view emit_standard(const Emitter& out, const StandardAttributes& op) {
  if (op.kind == StandardKind::dropout) return out.add("Dropout", {out.inputs[0], out.number(op.rate)});
  if (op.kind == StandardKind::batch_norm)
    return out.apply("BatchNormalization",
                     {float_attribute("epsilon", op.epsilon), float_attribute("momentum", 1 - op.rate)});
  Attributes attributes = {int_attribute("hidden_size", out.node.output().dim(-1)),
                           string_attribute("direction", op.backwards ? "reverse" : "forward")};
  if (op.kind == StandardKind::gru) attributes.push_back(int_attribute("linear_before_reset", 1));
  return out.apply(op.kind == StandardKind::gru ? "GRU" : "LSTM", attributes);
}

std::string_view emit_sort(const Emitter& out, const ArgSort& op) {
  out.add("TopK", {out.inputs[0], out.list(Dims{op.count})}, {int_attribute("largest", op.descending ? 1 : 0)});
  return out.editor.model.graph.nodes.back().outputs.emplace_back(out.editor.fresh("positions"));
}

}  // namespace

std::string_view emit_layer(const Emitter& out) {
  const Node& node = out.node;
  if (const auto* op = node.as<ChannelsFirst>()) return emit_window(out, *op->layer);
  if (const auto* op = node.as<StandardLayer>()) return emit_standard(out, *op);
  if (const auto* op = node.as<MatMul>()) return emit_product(out, *op);
  if (const auto* op = node.as<Reduce>()) return emit_reduce(out, *op);
  if (const auto* op = node.as<ArgSort>()) return emit_sort(out, *op);
  if (const auto* op = node.as<Softmax>())
    return out.apply(op->logarithmic ? "LogSoftmax" : "Softmax", {int_attribute("axis", op->axis)});
  if (const auto* op = node.as<Normalize>())
    return out.apply("LayerNormalization", {float_attribute("epsilon", op->epsilon)});
  const auto* op = node.as<Cumulative>();
  if (op == nullptr || op->kind != CumulativeKind::sum) return "";
  return out.add("CumSum", {out.inputs[0], out.editor.constant("axis", Tensor::from<int64_t>({}, {op->axis}))});
}

bool writes_composite(const Node& node) {
  if (const auto* op = node.as<Activation>()) {
    return op->kind <= ActivationKind::hard_sigmoid ||
           (op->kind == ActivationKind::hard_swish && op->a == 1.0 / 6 && op->b == 0.5);
  }
  if (const auto* op = node.as<Normalize>())
    return op->centered && op->axis == node.output().rank() - 1 && node.input(1);
  if (node.as<Quantize>() || node.as<Dequantize>() || node.as<DequantizeBlocks>()) return !node.is_constant();
  return node.as<StandardLayer>() || node.as<Softmax>() ||
         (node.as<PRelu>() && node.input(0).shape() == node.output().shape());
}

}  // namespace dunnock::onnx
