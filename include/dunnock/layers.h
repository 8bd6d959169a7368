// Layers with weights of their own, for models that are trained from scratch.
#pragma once

#include <string_view>

#include "dunnock/builder.h"

#pragma GCC visibility push(default)
namespace dunnock {

// Xavier's is uniform, over the mean of a layer's two fans. He's is normal, over its inputs, and suits ReLU.
enum class Initializer : uint8_t { xavier, he, zeros, ones };

// Each layer's weights are named after it, as "NAME.weight" and "NAME.bias", and follow from that name and the seed.
// Images are channels-last, and sequences are [batch, time, features].
class Layers {
 public:
  explicit Layers(Builder& builder, uint64_t seed = 0) : builder_(builder), seed_(seed) {}

  // The first axis of `shape` counts outputs, and the last inputs.
  Value weights(const std::string& name, const Shape& shape, Initializer how);

  Value dense(const std::string& name, Value x, int64_t units, bool has_bias = true);
  // The window has a size. With a group for each channel, it is depthwise.
  Value conv(const std::string& name, Value x, int64_t filters, const Window& window, int64_t groups = 1,
             bool has_bias = true);
  Value conv_transpose(const std::string& name, Value x, int64_t filters, const Window& window, bool has_bias = true);
  // `momentum` is the share of each batch in the running statistics.
  Value batch_norm(const std::string& name, Value x, float epsilon = 1e-5f, float momentum = 0.1f);
  Value layer_norm(const std::string& name, Value x, float epsilon = 1e-5f);
  Value embedding(const std::string& name, Value ids, int64_t entries, int64_t features);
  // These two give the hidden state of every step.
  Value lstm(const std::string& name, Value x, int64_t units, bool backwards = false);
  Value gru(const std::string& name, Value x, int64_t units, bool backwards = false);
  // Self-attention, with its four projections.
  Value attention(const std::string& name, Value x, int64_t heads, bool is_causal = false);

  // Of the dense and convolution layers that follow.
  Initializer initializer = Initializer::xavier;

 private:
  Value bias(const std::string& name, int64_t size, bool is_wanted);
  Value recurrent(const std::string& name, Value x, int64_t units, int64_t gates, bool backwards);

  Builder& builder_;
  uint64_t seed_;
};

// Zeroes this share of the elements while training, and scales up the rest.
Value dropout(Value x, float rate);
// Along each spatial axis, by repeating pixels or by linear interpolation between their centres.
Value upsample(Value x, int64_t factor, bool is_linear = false);

// A model from {"input": [...], "layers": [...]} in JSON. docs/recipes.md lists the layers and their keys.
Model model_from_layers(std::string_view json);

}  // namespace dunnock
#pragma GCC visibility pop
