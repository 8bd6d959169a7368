#include "backends/cpu/convolution.h"

#include "ops/gradients.h"
#include "ops/integer_layers.h"
#include "ops/movement.h"

namespace dunnock::cpu {
namespace {

// An image with up to this many channels is read as it is when it comes channels-first.
constexpr int64_t kMaxPlanarChannels = 4;

}  // namespace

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

Node* planar_source(const Target& target, const Node& node) {
  const Value x = node.input(0);
  const auto* op = produced_by<Transpose>(x);
  const auto* convolution = layer_of<Conv>(node);
  const bool fits = convolution != nullptr && convolution->groups == 1 && op != nullptr &&
                    op->order == Dims{0, 2, 3, 1} && x.dim(-1) <= kMaxPlanarChannels && uses_of(x).size() == 1;
  return fits && target.offered->contains(x.producer()) ? &x.producer() : nullptr;
}

int64_t run_length(const ConvGeometry& g, bool planar) {
  const bool is_column = !planar && g.in.width == 1 && g.x.size == 1 && g.x.pad_before + g.x.pad_after == 0;
  const WindowAxis& along = is_column ? g.y : g.x;
  if (g.groups > 1) return g.in.channels / g.groups;
  return (planar ? 1 : g.in.channels) * (along.dilation == 1 ? along.size : 1);
}

std::vector<FilterPart> filter_parts(const ConvGeometry& g, const Panels& panels) {
  std::vector<FilterPart> parts;
  parts.reserve(g.groups * panels.count());
  for (int64_t group = 0; group < g.groups; ++group) {
    const int64_t first = group * (g.out.channels / g.groups);
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const Range columns = panels.columns(panel);
      parts.push_back({{first + columns.begin, first + columns.end},
                       group * (g.in.channels / g.groups),
                       group * panels.total_width() + columns.begin});
    }
  }
  return parts;
}

bool has_constant_weights(const Node& node) {
  return std::ranges::all_of(node.inputs().subspan(1), is_constant);
}

}  // namespace dunnock::cpu
