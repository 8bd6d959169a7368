#include "ops/integer_layers.h"

#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "ops/constants.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/window.h"

namespace dunnock {

IntegerOperands IntegerOperands::of(const Node& node) {
  return {node.input(kInput),      node.input(kWeights),    node.input(kBias),
          node.input(kWeightZero), node.input(kMultiplier), node.input(kInputZero)};
}

std::string_view IntegerLayer::name() const {
  return layer->as<MatMul>() ? "integer_matmul" : layer->as<Conv>() ? "integer_conv" : "integer_conv_transpose";
}

std::vector<Attribute> IntegerLayer::list_attributes() const {
  std::vector<Attribute> list = layer->list_attributes();
  if (is_byte(output.dtype)) list.append_range(Quantize(output).list_attributes());
  return list;
}

Digest IntegerLayer::identity() const {
  return layer->identity().then(Quantize(output).identity());
}

Types IntegerLayer::infer(Inputs inputs) const {
  using enum IntegerOperands::Index;
  const Shape shape = layer->infer(inputs.first(2))[0].shape;
  const auto is_vector = [&](Value x, DType dtype) {
    return x.dtype() == dtype && x.rank() == 1 && (x.dim(0) == 1 || x.dim(0) == shape.back());
  };
  const Value zero = inputs[kInputZero];
  const bool has_real_bias = output.dtype != DType::i32 && inputs[kBias].dtype() == DType::f32;
  require(is_vector(inputs[kBias], has_real_bias ? DType::f32 : DType::i32) &&
              is_vector(inputs[kWeightZero], inputs[kWeights].dtype()) && is_vector(inputs[kMultiplier], DType::f32) &&
              zero.dtype() == inputs[kInput].dtype() &&
              broadcast_shapes(zero.shape(), inputs[kInput].shape()) == inputs[kInput].shape(),
          "the bias, scales or zero points do not fit a result of shape {}", shape);
  return {{output.dtype, shape}};
}

Values IntegerLayer::decompose(Inputs inputs) const {
  using enum IntegerOperands::Index;
  const auto centred = [](Value x, Value zero) { return cast(x, DType::i32) - cast(zero, DType::i32); };
  const Value weights = inputs[kWeights];
  const Value weight_zero = along_axis(inputs[kWeightZero], filter_axis(*layer, weights), weights.rank());
  const Value bias = inputs[kBias];
  const Value sums =
      add_node(layer, {centred(inputs[kInput], inputs[kInputZero]), centred(weights, weight_zero)}).output();
  if (output.dtype == DType::i32) return {sums + bias};
  const Value reals = bias.dtype() == DType::f32 ? cast(sums, DType::f32) * inputs[kMultiplier] + bias
                                                 : cast(sums + bias, DType::f32) * inputs[kMultiplier];
  return {output.dtype == DType::f32 ? reals : quantize(reals, output)};
}

Value integer_layer(OpPtr layer, const IntegerOperands& o, const Grid& output) {
  return add_node(std::make_shared<IntegerLayer>(std::move(layer), output),
                  {o.input, o.weights, o.bias, o.weight_zero, o.multiplier, o.input_zero})
      .output();
}

int filter_axis(const Op& layer, Value weights) {
  const auto* product = layer.as<MatMul>();
  return product == nullptr ? 0 : weights.rank() - (product->transpose_b ? 2 : 1);
}

Types IntegerSum::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return {{DType::i32, shape}};
}

Values IntegerSum::decompose(Inputs inputs) const {
  return {reduce_sum(cast(inputs[0], DType::i32) - zero, axes)};
}

OpPtr IntegerSum::transposed(Inputs, const Dims& order) const {
  const Dims moved = normalize_axes(permute(inverse_permutation(order), axes), order.size());
  return std::make_shared<IntegerSum>(IntegerSumAttributes{moved, zero});
}

int32_t IntegerSoftmaxAttributes::weight(int64_t distance) const {
  return static_cast<int32_t>(std::nearbyint(std::exp(-static_cast<double>(distance) * step) * 0x1p30));
}

Values IntegerSoftmax::decompose(Inputs inputs) const {
  const Value x = cast(inputs[0], DType::i32);
  const Value table = tabulate(x.graph(), {DType::i32, {256}}, identity(),
                               [op = IntegerSoftmaxAttributes(*this)](int64_t i) { return op.weight(i); });
  const Value weights = gather(table, reduce_max(x, {-1}) - x, 0);
  const Value total = cast(reduce_sum(cast(weights, DType::i64), {-1}), DType::f32);
  Grid steps = output;
  steps.scale = 1;
  return {quantize(cast(weights, DType::f32) * (1 / (total * output.scale)), steps)};
}

}  // namespace dunnock
