#include "dunnock/layers.h"

#include <cmath>

#include "core/check.h"
#include "formats/initializer.h"
#include "formats/standard_layer.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace dunnock {

Value Layers::weights(const std::string& name, const Shape& shape, Initializer how) {
  return builder_.parameter(name, initial_weights(shape, how, seed_, name));
}

Value Layers::bias(const std::string& name, int64_t size, bool is_wanted) {
  return is_wanted ? weights(name + ".bias", {size}, Initializer::zeros) : Value();
}

Value Layers::dense(const std::string& name, Value x, int64_t units, bool has_bias) {
  const Value matrix = weights(name + ".weight", {units, x.dim(-1)}, initializer);
  return dunnock::dense(x, matrix, bias(name, units, has_bias));
}

Value Layers::conv(const std::string& name, Value x, int64_t filters, const Window& window, int64_t groups,
                   bool has_bias) {
  require(groups > 0, "the number of groups must be positive, not {}", groups);
  const Value taps = weights(name + ".weight", Dims{filters} + window.size + Dims{x.dim(-1) / groups}, initializer);
  return dunnock::conv(x, taps, bias(name, filters, has_bias), window, groups);
}

Value Layers::conv_transpose(const std::string& name, Value x, int64_t filters, const Window& window, bool has_bias) {
  const Value taps = weights(name + ".weight", Dims{filters} + window.size + Dims{x.dim(-1)}, initializer);
  return dunnock::conv_transpose(x, taps, bias(name, filters, has_bias), window);
}

Value Layers::batch_norm(const std::string& name, Value x, float epsilon, float momentum) {
  const auto vector = [&](const char* part, Initializer how) { return weights(name + part, {x.dim(-1)}, how); };
  const Values operands = {move_axis(x, -1, 1), vector(".weight", Initializer::ones),
                           vector(".bias", Initializer::zeros), vector(".running_mean", Initializer::zeros),
                           vector(".running_var", Initializer::ones)};
  return move_axis(apply<StandardLayer>({StandardKind::batch_norm, momentum, epsilon}, operands), 1, -1);
}

Value Layers::layer_norm(const std::string& name, Value x, float epsilon) {
  const Value scale = weights(name + ".weight", {x.dim(-1)}, Initializer::ones);
  return dunnock::layer_norm(x, scale, bias(name, x.dim(-1), true), epsilon);
}

Value Layers::embedding(const std::string& name, Value ids, int64_t entries, int64_t features) {
  return gather(weights(name + ".weight", {entries, features}, Initializer::he), ids, 0);
}

// The weights are laid out as ONNX has them, and start as PyTorch's do.
Value Layers::recurrent(const std::string& name, Value x, int64_t units, int64_t gates, bool backwards) {
  require(x.rank() == 3 && units > 0, "a recurrent layer of {} units cannot take {}; it needs [batch, time, features]",
          units, x.shape());
  const auto drawn = [&](const char* part, const Shape& shape) {
    return builder_.parameter(name + part, uniform_weights(shape, 1 / std::sqrt(units), seed_, name + part));
  };
  const Values operands = {move_axis(x, 0, 1), drawn(".input_weight", {1, gates * units, x.dim(2)}),
                           drawn(".state_weight", {1, gates * units, units}), drawn(".bias", {1, 2 * gates * units})};
  const StandardAttributes op = {.kind = gates == 4 ? StandardKind::lstm : StandardKind::gru, .backwards = backwards};
  return move_axis(squeeze(apply<StandardLayer>(op, operands), 1), 0, 1);
}

Value Layers::lstm(const std::string& name, Value x, int64_t units, bool backwards) {
  return recurrent(name, x, units, 4, backwards);
}

Value Layers::gru(const std::string& name, Value x, int64_t units, bool backwards) {
  return recurrent(name, x, units, 3, backwards);
}

Value Layers::attention(const std::string& name, Value x, int64_t heads, bool is_causal) {
  const int64_t features = x.dim(-1);
  const Values parts = {dense(name + ".query", x, features), dense(name + ".key", x, features),
                        dense(name + ".value", x, features)};
  Value mask;
  if (is_causal) {
    const Value is_ahead = less(iota(x.graph(), x.dim(1), 0, 2), iota(x.graph(), x.dim(1), 1, 2));
    mask = select(is_ahead, scalar_like(x, -INFINITY), scalar_like(x, 0));
  }
  const auto scale = static_cast<float>(std::sqrt(static_cast<double>(heads) / static_cast<double>(features)));
  return dense(name + ".output", dunnock::attention(parts[0], parts[1], parts[2], heads, scale, mask), features);
}

Value dropout(Value x, float rate) {
  require(rate >= 0 && rate < 1, "the rate of dropout must be from 0 up to 1, not {}", rate);
  return apply<StandardLayer>({StandardKind::dropout, rate}, {x});
}

Value upsample(Value x, int64_t factor, bool is_linear) {
  require(factor > 0 && factor <= 1 << 16, "cannot upsample by a factor of {}", factor);
  const auto centre = [&](int64_t i) { return (static_cast<double>(i) + 0.5) / static_cast<double>(factor) - 0.5; };
  std::vector<std::pair<int, Taps>> axes;
  for (const int64_t length : spatial_dims(x.shape())) {
    axes.emplace_back(axes.size() + 1, is_linear ? filter_taps(length, length * factor, centre)
                                                 : nearest_taps(length, length * factor,
                                                                [&](int64_t i) { return std::round(centre(i)); }));
  }
  return resize(x, axes);
}

}  // namespace dunnock
