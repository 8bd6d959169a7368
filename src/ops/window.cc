#include "ops/window.h"

#include "core/axes.h"
#include "core/check.h"
#include "ops/constants.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace dunnock {
namespace {

// Far above real use, and low enough that products with tensor sizes fit 64 bits.
constexpr int64_t kMaxWindowEntry = 1 << 24;

Shape windowed_shape(const Shape& image, const Window& window, const Dims& overhang) {
  Shape shape = image;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    require(along.pad_before >= 0 && along.pad_after >= 0, "padding cannot be negative");
    const int64_t room = image[axis + 1] + along.pad_before + along.pad_after + overhang[axis] - along.extent();
    require(room >= -along.stride, "a window of size {} is larger than the padded image {}", window.size,
            spatial_dims(image));
    shape[axis + 1] = floor_div(room, along.stride) + 1;
  }
  return shape;
}

TensorType convolved_type(Inputs inputs, int64_t groups, const Shape& shape) {
  const Value x = inputs[0];
  const Value weights = inputs[1];
  require(can_multiply(x.dtype(), weights.dtype()), "the image is {} but the weights are {}", x.dtype(),
          weights.dtype());
  require(
      groups > 0 && x.dim(-1) % groups == 0 && x.dim(-1) / groups == weights.dim(-1) && weights.dim(0) % groups == 0,
      "an image with {} channels does not fit {} filters over {} channels in {} group(s)", x.dim(-1), weights.dim(0),
      weights.dim(-1), groups);
  TensorType result = {x.dtype(), shape.with(shape.size() - 1, weights.dim(0))};
  check_bias(inputs.size() > 2 ? inputs[2] : Value(), result);
  return result;
}

Window sized_by(Window window, Value x, Value weights) {
  require(weights.rank() == x.rank(), "weights of shape {} do not fit an image of rank {}", weights.shape(), x.rank());
  window.size = spatial_dims(weights.shape());
  return completed(window, x.shape());
}

}  // namespace

Dims spatial_dims(const Shape& shape) {
  require(shape.size() >= 3, "an image needs a batch, a spatial and a channel axis, but has the shape {}", shape);
  return shape.range(1, shape.size() - 1);
}

Window completed(Window window, const Shape& image) {
  const int spatial = spatial_dims(image).size();
  const auto complete = [&](Dims& list, const char* name, int64_t fallback, int64_t lowest) {
    if (list.empty()) list = Dims::filled(spatial, fallback);
    const auto in_range = [&](int64_t entry) { return entry >= lowest && entry <= kMaxWindowEntry; };
    require(list.size() == spatial && std::all_of(list.begin(), list.end(), in_range),
            "the window's {} {} is not valid for {} spatial axes", name, list, spatial);
  };
  complete(window.size, "size", 0, 1);
  if (window.size.product() > limits::kWindowTaps)
    unsupported("a window of size {} is past the limit of {} taps", window.size, limits::kWindowTaps);
  complete(window.stride, "stride", 1, 1);
  complete(window.dilation, "dilation", 1, 1);
  complete(window.pad_before, "padding", 0, -kMaxWindowEntry);
  complete(window.pad_after, "padding", 0, -kMaxWindowEntry);
  return window;
}

Window with_same_padding(Window window, const Shape& image, bool extra_first) {
  window = completed(window, image);
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    const int64_t length = image[axis + 1];
    const int64_t total =
        std::max<int64_t>((ceil_div(length, along.stride) - 1) * along.stride + along.extent() - length, 0);
    window.pad_before[axis] = extra_first ? total - total / 2 : total / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
  return window;
}

Value pool_shares(Graph& graph, const PoolAttributes& op, const Shape& image, DType dtype) {
  const Value inside = full(graph, dtype, image.with(0, 1).with(image.size() - 1, 1), 1);
  const Value counts = apply<Pool>({PoolKind::sum, op.window, op.overhang}, {inside});
  return apply<Pool>(op, {inside}) / maximum(counts, scalar_like(counts, 1));
}

Types Conv::infer(Inputs inputs) const {
  const Shape shape = windowed_shape(inputs[0].shape(), window, Dims::filled(window.size.size(), 0));
  return {convolved_type(inputs, groups, shape)};
}

Value conv(Value x, Value weights, Value bias, Window window, int64_t groups) {
  return apply<Conv>({sized_by(window, x, weights), groups}, {x, weights, bias});
}

Types ConvTranspose::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    shape[axis + 1] = (shape[axis + 1] - 1) * along.stride + along.extent() - along.pad_before - along.pad_after;
  }
  return {convolved_type(inputs, groups, shape)};
}

Value conv_transpose(Value x, Value weights, Value bias, Window window, int64_t groups) {
  return apply<ConvTranspose>({sized_by(window, x, weights), groups}, {x, weights, bias});
}

bool is_strided_depthwise(const Node& node) {
  const auto* op = node.as<ConvTranspose>();
  const Value y = node.output();
  return op != nullptr && y.rank() == 4 && y.dtype() == DType::f32 && op->groups == y.dim(-1) &&
         op->groups == node.input(0).dim(-1) && op->window.dilation.product() == 1 &&
         std::ranges::max(op->window.stride) == 2 && std::ranges::min(op->window.size) >= 2;
}

std::string_view Pool::name() const {
  constexpr std::string_view kNames[] = {"max_pool", "sum_pool", "average_pool", "padded_average_pool"};
  return kNames[static_cast<int>(kind)];
}

Types Pool::infer(Inputs inputs) const {
  return {inputs[0].type().with_shape(windowed_shape(inputs[0].shape(), window, overhang))};
}

Dims overhang_for(const Shape& image, const Window& window) {
  Dims overhang;
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    const int64_t room = image[axis + 1] + along.pad_before + along.pad_after - along.extent();
    int64_t last = ceil_div(room, along.stride);
    if (along.position(last, 0) >= image[axis + 1]) --last;
    overhang.push_back(last * along.stride - room);
  }
  return overhang;
}

Value pool(PoolKind kind, Value x, Window window, bool round_up) {
  window = completed(window, x.shape());
  return apply<Pool>({kind, window, round_up ? overhang_for(x.shape(), window) : Dims::filled(window.size.size(), 0)},
                     {x});
}

Value patches(Value x, const Window& window, const Dims& overhang, Value fill) {
  const int spatial = window.size.size();
  const Shape shape = windowed_shape(x.shape(), window, overhang);
  Dims after = window.pad_after;
  for (int axis = 0; axis < spatial; ++axis) after[axis] += std::max<int64_t>(overhang[axis], 0);
  x = pad(x, Dims{0} + window.pad_before + Dims{0}, Dims{0} + after + Dims{0}, PadMode::constant, fill);
  // Each gather splits one axis into [outputs, taps], and the taps then move behind all spatial axes.
  for (int axis = 0; axis < spatial; ++axis) {
    const WindowAxis along(window, axis);
    const Value starts = iota(x.graph(), shape[axis + 1], 0, 2) * static_cast<double>(along.stride);
    const Value taps = iota(x.graph(), along.size) * static_cast<double>(along.dilation);
    x = move_axis(gather(x, starts + taps, axis + 1), axis + 2, -2);
  }
  return reshape(x, shape.range(0, spatial + 1) + Dims{window.size.product(), shape.back()});
}

Value max_pool(Value x, Window window) {
  return pool(PoolKind::max, x, window);
}

Value average_pool(Value x, Window window) {
  return pool(PoolKind::average, x, window);
}

}  // namespace dunnock
