#include "passes/common_convolutions.h"

#include "core/axes.h"
#include "graph/graph.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "passes/filters.h"

namespace dunnock {
namespace {

Value common_conv(Value x, Filters filters, const Window& window, int64_t groups);

// A 3-D convolution is a 2-D one on each output plane, over the stacked channels of the planes that it reads.
Value conv_by_planes(Value x, Filters filters, const Window& window, int64_t groups) {
  const WindowAxis depth(window, 0);
  const Dims none = Dims::filled(x.rank(), 0);
  x = pad(x, none.with(1, depth.pad_before), none.with(1, depth.pad_after), PadMode::constant, filters.image_zero());
  const int64_t planes = (x.dim(1) - depth.extent()) / depth.stride + 1;
  const Dims plane = x.shape().range(2, x.rank() - 1);
  Values stacked;
  for (int64_t tap = 0; tap < depth.size; ++tap) {
    const Value part = slice(x, 1, tap * depth.dilation, planes, depth.stride);
    stacked.push_back(reshape(part, Dims{x.dim(0) * planes} + plane + Dims{groups, x.dim(-1) / groups}));
  }
  const Value image = reshape(concat(stacked, -1), Dims{x.dim(0) * planes} + plane + Dims{-1});
  const Window rest = without_axis(window, 0);
  filters.weights = reshape(move_axis(filters.weights, 1, -2), Dims{filters.weights.dim(0)} + rest.size + Dims{-1});
  const Value y = common_conv(image, filters, rest, groups);
  return reshape(y, Dims{x.dim(0), planes} + y.shape().range(1, y.rank()));
}

// With several filters for each channel, each channel is repeated, which makes the convolution depthwise.
bool multiplies_depth(Value weights, int64_t groups) {
  return groups > 1 && weights.dim(-1) == 1 && weights.dim(0) > groups;
}

bool is_common_conv(Value x, Value weights, const Window& window, int64_t groups) {
  return x.rank() <= 4 && !is_one_row(x, window) && !multiplies_depth(weights, groups);
}

Value common_conv(Value x, Filters filters, const Window& window, int64_t groups) {
  if (is_common_conv(x, filters.weights, window, groups)) return filters.convolve(x, window, groups);
  if (x.rank() > 4) return conv_by_planes(x, filters, window, groups);
  if (is_one_row(x, window)) {
    filters.weights = squeeze(filters.weights, 1);
    return unsqueeze(common_conv(squeeze(x, 1), filters, without_axis(window, 0), groups), 1);
  }
  const int64_t outputs = filters.weights.dim(0);
  const int64_t copies = outputs / groups;
  const Value channels = iota(x.graph(), outputs) / static_cast<double>(copies);
  return filters.convolve(gather(x, channels, -1), window, outputs);
}

// Spreads the taps of one axis `dilation` apart, with zeros between.
Value dilate(Value weights, Value zero, int axis, const WindowAxis& along) {
  const Dims none = Dims::filled(weights.rank() + 1, 0);
  const Value spaced =
      pad(unsqueeze(weights, axis + 1), none, none.with(axis + 1, along.dilation - 1), PadMode::constant, zero);
  return slice(reshape(spaced, weights.shape().with(axis, -1)), axis, 0, along.extent());
}

// The outputs of a transposed convolution that are a stride apart share their taps. So it is a plain convolution
// with one set of filters for each phase, whose results are then interleaved.
Value transposed_as_conv(const Node& node, const ConvAttributes& op) {
  const Value x = node.input(0);
  const int spatial = x.rank() - 2;
  const Shape& shape = node.output().shape();
  Filters filters(node);
  Value weights = filters.weights;
  Window window = completed({Dims::filled(spatial, 1)}, x.shape());
  Dims crop = Dims::filled(x.rank(), 0);
  for (int axis = 0; axis < spatial; ++axis) {
    WindowAxis along(op.window, axis);
    if (along.stride > 1) {
      weights = dilate(weights, filters.weight_zero(), axis + 1, along);
      along.size = along.extent();
      along.dilation = 1;
    }
    const int64_t taps = ceil_div(along.size, along.stride);
    const Dims none = Dims::filled(weights.rank(), 0);
    weights = pad(weights, none, none.with(axis + 1, taps * along.stride - along.size), PadMode::constant,
                  filters.weight_zero());
    // Splits the axis into [taps, phases], and moves the phases in front of the filters.
    const Shape& old = weights.shape();
    const Value split =
        reshape(weights, old.range(0, axis + 1) + Dims{taps, along.stride} + old.range(axis + 2, old.size()));
    const Value phases = move_axis(reverse(split, axis + 1), axis + 2, 1);
    weights = reshape(phases, old.with(axis + 1, taps).with(0, old[0] * along.stride));

    const int64_t first = floor_div(along.pad_before, along.stride);
    const int64_t last = ceil_div(along.pad_before + shape[axis + 1], along.stride);
    window.size[axis] = taps;
    window.dilation[axis] = along.dilation;
    window.pad_before[axis] = (taps - 1) * along.dilation - first;
    window.pad_after[axis] = last - x.dim(axis + 1);
    crop[axis + 1] = along.pad_before - first * along.stride;
  }
  // The filters are now ordered [groups, outputs of a group, phases]; put the phases before the outputs.
  const int64_t phases = op.window.stride.product();
  const auto reorder = [&](Value all) {
    return reshape(transpose(reshape(all, {op.groups, shape.back() / op.groups, phases, -1}), {0, 2, 1, 3}),
                   all.shape());
  };
  Dims cut_before = Dims::filled(x.rank(), 0);
  Dims cut_after = cut_before;
  for (int axis = 0; axis < spatial; ++axis) {
    cut_before[axis + 1] = std::min<int64_t>(window.pad_before[axis], 0);
    cut_after[axis + 1] = std::min<int64_t>(window.pad_after[axis], 0);
    window.pad_before[axis] -= cut_before[axis + 1];
    window.pad_after[axis] -= cut_after[axis + 1];
    if (-cut_before[axis + 1] - cut_after[axis + 1] >= x.dim(axis + 1)) return {};
  }
  filters.weights = reorder(weights);
  filters.rearrange([&](Value vector) { return reorder(reshape(tile(unsqueeze(vector, 1), {1, phases}), {-1})); });
  Value y = common_conv(pad(x, cut_before, cut_after), filters, window, op.groups);
  y = reshape(transpose(reshape(y, {-1, op.groups, phases, shape.back() / op.groups}), {0, 2, 1, 3}), y.shape());
  y = depth_to_space(y, op.window.stride);
  for (int axis = 1; axis <= spatial; ++axis) y = slice(y, axis, crop[axis], shape[axis]);
  return y;
}

// Below this many filters, the phases fill vectors better together.
constexpr int64_t kMinPhaseFilters = 16;
constexpr int64_t kMaxPhases = 64;

// The same with a convolution for each phase, so that no tap is padded with zeros and the weights are only viewed.
Value transposed_by_phase(const Node& node, const ConvAttributes& op) {
  const Shape& shape = node.output().shape();
  Shape part = shape;
  for (int axis = 0; axis < op.window.size.size(); ++axis)
    part[axis + 1] = ceil_div(shape[axis + 1], op.window.stride[axis]);
  Values phases;
  for_each_index(op.window.stride, [&](const Dims& first_output, int64_t) {
    Value x = node.input(0);
    Value weights = node.input(1);
    Window window = {.dilation = op.window.dilation};
    for (int axis = 0; axis < first_output.size() && x; ++axis) {
      const TransposedPhase phase(WindowAxis(op.window, axis), first_output[axis]);
      const Range reach = phase.window.reach({0, part[axis + 1]});
      const Range read = {std::max<int64_t>(reach.begin, 0), std::min(reach.end, x.dim(axis + 1))};
      x = phase.window.size > 0 && !read.empty() ? slice(x, axis + 1, read.begin, read.size()) : Value();
      if (x) weights = slice(weights, axis + 1, phase.last_tap, phase.window.size, -op.window.stride[axis]);
      window.pad_before.push_back(read.begin - reach.begin);
      window.pad_after.push_back(reach.end - read.end);
    }
    const Value bias = node.input(2) ? node.input(2) : scalar_like(node.output(), 0);
    phases.push_back(x ? conv(x, weights, node.input(2), window, op.groups) : broadcast(bias, part));
    if (const Value common = x ? common_convolution(phases.back().producer()) : Value()) phases.back() = common;
  });
  Value y = phases.size() > 1 ? depth_to_space(concat(phases, -1), op.window.stride) : phases[0];
  for (int axis = 1; axis < y.rank() - 1; ++axis) y = slice(y, axis, 0, shape[axis]);
  return y;
}

Value common_transposed(const Node& node, const ConvAttributes& op) {
  const Window& window = op.window;
  const int64_t phases = window.stride.product();
  if (!node.as<ConvTranspose>() || (phases > 1 && window.dilation.product() > 1)) return transposed_as_conv(node, op);
  if (is_strided_depthwise(node)) return {};
  const auto pads_taps = [&](int64_t axis) { return window.size[axis] % window.stride[axis] != 0; };
  const bool wastes =
      std::ranges::any_of(Dims::iota(window.size.size()), pads_taps) && node.output().dim(-1) >= kMinPhaseFilters;
  return phases == 1 || (wastes && phases <= kMaxPhases) ? transposed_by_phase(node, op) : transposed_as_conv(node, op);
}

}  // namespace

Window without_axis(const Window& window, int axis) {
  return {without_axes(window.size, {axis}), without_axes(window.stride, {axis}), without_axes(window.dilation, {axis}),
          without_axes(window.pad_before, {axis}), without_axes(window.pad_after, {axis})};
}

bool is_one_row(Value x, const Window& window) {
  return x.rank() == 4 && x.dim(1) == 1 && x.dim(2) > 1 && window.size[0] == 1 &&
         window.pad_before[0] + window.pad_after[0] == 0;
}

Value common_convolution(const Node& node) {
  const Value x = node.input(0);
  if (x.elements() == 0 || node.output().elements() == 0) return {};
  if (const auto* op = layer_of<ConvTranspose>(node)) return common_transposed(node, *op);
  const auto* op = layer_of<Conv>(node);
  if (op == nullptr || is_common_conv(x, node.input(1), op->window, op->groups)) return {};
  return common_conv(x, Filters(node), op->window, op->groups);
}

}  // namespace dunnock
