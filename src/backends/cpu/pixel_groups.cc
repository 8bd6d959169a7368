// An integer convolution with so few filters that it would leave most lanes empty computes several neighbouring pixels
// at once, as one pixel with a wider window. Floats cannot, since a weight of 0 would still pass on a NaN.
#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/product_layer.h"
#include "eval/known.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"

namespace dunnock::cpu {
namespace {

// The same convolution in a graph of its own, with `count` pixels as one.
Node& widened(Graph& graph, const Node& node, int64_t count) {
  IntegerOperands o = IntegerOperands::of(node);
  o.input = graph.add_input("image", o.input.type());
  for (Value* operand : {&o.weights, &o.bias, &o.weight_zero, &o.multiplier, &o.input_zero}) {
    *operand = graph.add_constant(constant_of(*operand));
  }
  ConvAttributes wider = *layer_of<Conv>(node);
  const int64_t stride = wider.window.stride[1];
  Values filters;
  for (int64_t i = 0; i < count; ++i) {
    filters.push_back(
        pad(o.weights, {0, 0, i * stride, 0}, {0, 0, (count - 1 - i) * stride, 0}, PadMode::constant, o.weight_zero));
  }
  o.weights = concat(filters, 0);
  for (Value* vector : {&o.bias, &o.multiplier}) *vector = vector->elements() > 1 ? tile(*vector, {count}) : *vector;
  wider.window.size[1] = o.weights.dim(2);
  wider.window.stride[1] *= count;
  return integer_layer(std::make_shared<Conv>(wider), o, node.as<IntegerLayer>()->output).producer();
}

class PixelGroups final : public Layer {
 public:
  PixelGroups(Target& target, const Node& node, const Nodes& tail, int64_t count)
      : epilogue(target, &node, tail, false), count_(count), channels_(node.output().dim(-1)) {
    Graph graph;
    inner_ = integer_convolution_stage(target, widened(graph, node, count), {}).layer;
    phases = {{inner_->phases[0].name, ConvGeometry(node).flops()}};
    inputs = inner_->inputs;
    has_dense_output = true;
    scratch_floats = inner_->scratch_floats;
    weight_bytes = inner_->weight_bytes;
    cycles = inner_->cycles;
  }

  Range input_rows(Range rows) const override { return inner_->input_rows(rows); }

  void run(const LayerCall& call) const override {
    LayerCall grouped = call;
    grouped.inputs = call.inputs.first(1);
    grouped.out.pitch *= count_;
    grouped.out.width /= count_;
    grouped.parts = {0, inner_->channel_parts};
    inner_->run(grouped);
    call.for_each_run(1, call.rows, [&](Range rows) {
      epilogue.run(call, rows.begin, {0, rows.size() * call.out.width}, {0, channels_});
    });
  }

  const Epilogue epilogue;

 private:
  int64_t count_;
  int64_t channels_;
  std::shared_ptr<const Layer> inner_;
};

}  // namespace

int64_t best_pixel_group(const Target& target, const Node& node) {
  const ConvGeometry g(node);
  const IntegerOperands operands = IntegerOperands::of(node);
  const bool fits = layer_of<Conv>(node) && node.output().rank() == 4 && g.groups == 1 && g.x.dilation == 1 &&
                    g.x.size > g.x.stride && operands.weight_zero.elements() == 1 && is_constant(operands.input_zero) &&
                    operands.input_zero.elements() == 1 && planar_source(target, node) == nullptr;
  int64_t count = fits ? target.simd().lanes / g.out.channels : 1;
  while (count > 1 && g.out.width % count != 0) --count;
  return count;
}

Stage pixel_group_stage(Target& target, Node& node, const Nodes& tail, int64_t count) {
  return stage_of<PixelGroups>(target, node, tail, count);
}

}  // namespace dunnock::cpu
