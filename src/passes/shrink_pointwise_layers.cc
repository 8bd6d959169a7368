// A 1x1 convolution mixes channels and a resize or an average mixes pixels, so they can swap places.
#include <numeric>

#include "graph/rewrite.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace dunnock {
namespace {

// With fewer, the convolution costs little more than moving its input.
constexpr int64_t kMinChannels = 16;

bool is_pointwise_layer(const Node& node) {
  const auto* op = node.as<Conv>();
  return op != nullptr && op->groups == 1 && op->window.size.product() == 1 && op->window.stride.product() == 1 &&
         spatial_dims(node.input(0).shape()) == spatial_dims(node.output().shape()) && node.input(0).elements() > 0 &&
         node.output().dtype() == DType::f32 && is_constant(node.input(1));
}

// Otherwise a bias could not go through.
bool keeps_level(const std::shared_ptr<const Taps>& taps) {
  for (int64_t i = 0; taps && taps->per_output > 1 && i < taps->outputs(); ++i) {
    const auto first = taps->weights.begin() + i * taps->per_output;
    if (std::abs(std::accumulate(first, first + taps->per_output, 0.0) - 1) > 1e-6) return false;
  }
  return true;
}

// True if `x` is an enlarged image that a layer with so many filters had better read before it is enlarged.
bool is_enlarged(Value x, int64_t filters) {
  const auto* op = produced_by<Resize>(x);
  return op != nullptr && sole_reader(x) != nullptr && !op->taps.front() && !op->taps.back() &&
         x.elements() >= 2 * operand(x).elements() && x.dim(-1) >= std::min(kMinChannels, filters) &&
         std::ranges::all_of(op->taps, keeps_level);
}

// The parts of a concatenation each get their own share of the weights.
Value convolved_before_enlarging(const Node& layer) {
  const Value x = layer.input(0);
  const auto* joined = produced_by<Concat>(x);
  const bool has_parts = joined != nullptr && joined->axis == x.rank() - 1 && sole_reader(x) != nullptr;
  const Values parts = has_parts ? x.producer().operands() : Values{x};
  const auto is_worth_it = [&](Value part) {
    return is_enlarged(part, layer.output().dim(-1)) && (!has_parts || part.dim(-1) >= 2 * kMinChannels);
  };
  if (std::ranges::none_of(parts, is_worth_it)) return {};
  Value total;
  Values rest;
  Values rest_weights;
  const auto add_layer = [&](Value image, Value weights, const OpPtr& resize) {
    Value y = conv(image, weights, total ? Value() : layer.input(2), {});
    if (resize) y = add_node(resize, {y}).output();
    total = total ? total + y : y;
  };
  int64_t first = 0;
  for (const Value part : parts) {
    const Value weights = slice(layer.input(1), -1, first, part.dim(-1));
    first += part.dim(-1);
    if (is_worth_it(part)) {
      add_layer(operand(part), weights, part.producer().shared_op());
    } else {
      rest.push_back(part);
      rest_weights.push_back(weights);
    }
  }
  if (!rest.empty()) add_layer(concat(rest, -1), concat(rest_weights, -1), nullptr);
  return total;
}

Value convolved_after_averaging(const Node& pool) {
  const Node& layer = pool.input(0).producer();
  const PoolAttributes& op = *pool.as<Pool>();
  const bool averages = op.kind >= PoolKind::average && is_unpadded(op.window);
  if (!averages || !is_pointwise_layer(layer) || sole_reader(layer.output()) == nullptr ||
      layer.output().elements() < 2 * pool.output().elements() || layer.output().dim(-1) < kMinChannels)
    return {};
  return conv(apply<Pool>(op, {layer.input(0)}), layer.input(1), layer.input(2), {});
}

Value on_fewer_pixels(Node& node) {
  if (node.as<Pool>()) return convolved_after_averaging(node);
  return is_pointwise_layer(node) ? convolved_before_enlarging(node) : Value();
}

}  // namespace

bool shrink_pointwise_layers(Graph& graph) {
  return rewrite_nodes(graph, on_fewer_pixels);
}

}  // namespace dunnock
