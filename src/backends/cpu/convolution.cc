#include "backends/cpu/convolution.h"

#include "ops/gradients.h"
#include "ops/integer_layers.h"

namespace dunnock::cpu {

ConvGeometry::ConvGeometry(const Node& node) : in(node.input(0).shape()), out(node.output().shape()) {
  const ConvAttributes* convolution = layer_of<Conv>(node);
  const PoolAttributes* pool = node.as<Pool>();
  if (node.as<ConvTranspose>()) convolution = node.as<ConvTranspose>();
  if (node.as<WeightGradient>()) convolution = node.as<WeightGradient>();
  if (node.as<MaxPoolGradient>()) pool = node.as<MaxPoolGradient>();
  if (node.as<WeightGradient>() || node.as<MaxPoolGradient>()) out = Extent(node.input(1).shape());
  if (convolution == nullptr && pool == nullptr) return;
  const Window& window = convolution != nullptr ? convolution->window : pool->window;
  if (!window.size.empty()) y = WindowAxis(window, 0);
  if (window.size.size() > 1) x = WindowAxis(window, 1);
  groups = convolution != nullptr ? convolution->groups : in.channels;
}

bool ConvGeometry::is_pointwise() const {
  const auto is_point = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before + axis.pad_after == 0;
  };
  return is_point(y) && is_point(x);
}

Range ConvGeometry::input_rows(Range rows) const {
  const Range reach = y.reach(rows);
  return {std::clamp<int64_t>(reach.begin, 0, in.height), std::clamp<int64_t>(reach.end, 0, in.height)};
}

int panel_multiple(const Target& target, int64_t weights) {
  // Smaller weights are rarely split by channel, and do better with wide panels.
  return weights >= (16 << 10) ? target.threads() : 1;
}

double gemm_slowdown(const Target& target, const ConvGeometry& g) {
  return g.out.channels / g.groups <= target.simd().lanes ? 1.35 : 1;
}

bool has_constant_weights(const Node& node) {
  return std::ranges::all_of(node.inputs().subspan(1), is_constant);
}

}  // namespace dunnock::cpu
