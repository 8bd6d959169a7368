// Composites that sum 8-bit values exactly.
#pragma once

#include "ops/quantize.h"

namespace dunnock {

// The vectors have one entry, or one for each output channel.
struct IntegerOperands {
  enum Index : uint8_t { kInput, kWeights, kBias, kWeightZero, kMultiplier, kInputZero };

  static IntegerOperands of(const Node& node);

  Value input;
  Value weights;
  Value bias;         // An int32 vector, or an fp32 one that is added after the multiplier.
  Value weight_zero;  // A vector of the weights' type.
  Value multiplier;   // An fp32 vector.
  Value input_zero;   // Of the input's type and rank. One entry serves all the terms of a sum.
};

// A convolution, transposed convolution or matrix product of 8-bit operands, less their zero points. An int32 output is
// the sum with the bias. An fp32 output is that times the multiplier, and an 8-bit one is that on the grid.
struct IntegerLayer final : Op {
  IntegerLayer(OpPtr layer, const Grid& output) : layer(std::move(layer)), output(output) {}

  std::string_view name() const override;
  std::vector<Attribute> list_attributes() const override;
  Digest identity() const override;
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;

  OpPtr layer;
  Grid output;  // With a scale of 1.
};

Value integer_layer(OpPtr layer, const IntegerOperands& operands, const Grid& output);

// The node's op if it is a T, or an IntegerLayer of one.
template <class T>
const T* layer_of(const Node& node) {
  const auto* integer = node.as<IntegerLayer>();
  return integer != nullptr ? integer->layer->as<T>() : node.as<T>();
}

// The axis of a layer's weights that runs over its output channels.
int filter_axis(const Op& layer, Value weights);

struct IntegerSumAttributes {
  Dims axes;
  int32_t zero;

  void fields(auto field) const {
    field("axes", axes);
    field("zero", zero);
  }
};

// The int32 sum of 8-bit or 16-bit values less their zero point. The axes stay, with size 1.
struct IntegerSum final : OpWith<IntegerSumAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "integer_sum"; }
  Types infer(Inputs inputs) const override;
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
  OpPtr transposed(Inputs inputs, const Dims& order) const override;
};

struct IntegerSoftmaxAttributes {
  float step;  // From one stored value to the next, in logits.
  Grid output;

  // The weight of an entry that is `distance` steps below the largest. It is a whole number, so sums are exact.
  int32_t weight(int64_t distance) const;

  void fields(auto field) const {
    field("step", step);
    output.fields(field);
  }
};

// Softmax of 8-bit values over the last axis.
struct IntegerSoftmax final : OpWith<IntegerSoftmaxAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "integer_softmax"; }
  Types infer(Inputs inputs) const override { return {{output.dtype, inputs[0].shape()}}; }
  bool is_composite() const override { return true; }
  Values decompose(Inputs inputs) const override;
};

// The weights of a resize of 8-bit values are multiples of 2 to the minus this, so its sums are exact in 32 bits.
constexpr int kResizeWeightBits = 11;

}  // namespace dunnock
