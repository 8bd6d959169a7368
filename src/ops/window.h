// Primitives that slide a window over channels-last images with any number of spatial axes.
#pragma once

#include "core/integer.h"
#include "dunnock/ops.h"
#include "graph/graph.h"

namespace dunnock {

inline bool is_unpadded(const Window& window) {
  return window.pad_before == Dims::filled(window.size.size(), 0) && window.pad_after == window.pad_before;
}

// A window along one axis.
struct WindowAxis {
  WindowAxis() = default;
  WindowAxis(const Window& window, int axis)
      : size(window.size[axis]),
        stride(window.stride[axis]),
        dilation(window.dilation[axis]),
        pad_before(window.pad_before[axis]),
        pad_after(window.pad_after[axis]) {}

  // From the first tap to the last.
  int64_t extent() const { return (size - 1) * dilation + 1; }
  int64_t position(int64_t output, int64_t tap) const { return output * stride + tap * dilation - pad_before; }
  // The inputs that these outputs need, padding included.
  Range reach(Range outputs) const { return {position(outputs.begin, 0), position(outputs.end - 1, size - 1) + 1}; }
  // The taps of one output that fall in `inputs`.
  Range taps_within(int64_t output, Range inputs) const {
    const int64_t first = position(output, 0);
    return {std::clamp<int64_t>(ceil_div(inputs.begin - first, dilation), 0, size),
            std::clamp<int64_t>(ceil_div(inputs.end - first, dilation), 0, size)};
  }

  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

// The outputs of a transposed convolution that are a stride apart share their taps, so they are a plain convolution.
// Along this axis, either the stride or the dilation is 1.
struct TransposedPhase {
  TransposedPhase(const WindowAxis& along, int64_t first_output) {
    const int64_t first_tap =
        first_output + along.pad_before - floor_div(first_output + along.pad_before, along.stride) * along.stride;
    window.size = ceil_div(along.size - first_tap, along.stride);
    window.dilation = along.dilation;
    window.pad_before = window.extent() - 1 - floor_div(first_output + along.pad_before, along.stride);
    last_tap = first_tap + (window.size - 1) * along.stride;
  }

  WindowAxis window;  // Its size may be 0, and its padding negative. That after it is not set.
  int64_t last_tap;   // The plain convolution takes the taps from this one backwards, a stride apart.
};

// Fills in the lists that are empty, and checks all of them against an image of this shape.
Window completed(Window window, const Shape& image);
// Pads so that each output length is the input's divided by the stride, rounded up. An odd total leaves the extra
// entry at the end, or at the start if `extra_first` is set.
Window with_same_padding(Window window, const Shape& image, bool extra_first = false);
// The spatial axes of an image or of convolution weights.
Dims spatial_dims(const Shape& shape);

void window_fields(const Window& window, auto field) {
  field("size", window.size);
  field("stride", window.stride);
  field("dilation", window.dilation);
  field("pad_before", window.pad_before);
  field("pad_after", window.pad_after);
}

struct ConvAttributes {
  Window window;
  int64_t groups;

  void fields(auto field) const {
    window_fields(window, field);
    field("groups", groups);
  }
};

// Inputs: x, weights[outputs, size..., channels / groups] and optionally a bias.
struct Conv final : OpWith<ConvAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "conv"; }
  Types infer(Inputs inputs) const override;
};

// Inputs as for Conv.
struct ConvTranspose final : OpWith<ConvAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override { return "conv_transpose"; }
  Types infer(Inputs inputs) const override;
};

// True for an fp32 ConvTranspose over two axes with a filter for each channel, strides from 1 to 2 but not both 1, and
// taps for each of its phases. It is the gradient of a common layer, so it stays as it is.
bool is_strided_depthwise(const Node& node);

// `average` divides by the taps inside the image, and `padded_average` by those inside its padding.
enum class PoolKind : uint8_t { max, sum, average, padded_average };

struct PoolAttributes {
  PoolKind kind;
  Window window;
  Dims overhang;  // How far the last window may reach past the padding. These taps never count.

  void fields(auto field) const {
    window_fields(window, field);
    field("overhang", overhang);
  }
};

struct Pool final : OpWith<PoolAttributes> {
  using OpWith::OpWith;
  std::string_view name() const override;
  Types infer(Inputs inputs) const override;
};

// A convolution or a pool on operands as ONNX lays them out. It stands only in graphs that are written to a file.
struct ChannelsFirst final : Op {
  ChannelsFirst(OpPtr layer, const Shape& shape) : layer(std::move(layer)), shape(shape) {}
  std::string_view name() const override { return layer->name(); }
  Digest identity() const override { return layer->identity().then("channels first"); }
  Types infer(Inputs inputs) const override { return {inputs[0].type().with_shape(shape)}; }

  OpPtr layer;
  Shape shape;
};

// The inputs under each window: [batch, spatial..., taps, channels]. Padding and overhang read `fill`.
Value patches(Value x, const Window& window, const Dims& overhang, Value fill);
// How far the last window reaches past the padding, if a window that fits only in part is kept.
Dims overhang_for(const Shape& image, const Window& window);

// With `round_up`, a last window that fits only in part is kept, unless it starts past the image.
Value pool(PoolKind kind, Value x, Window window, bool round_up = false);

// What a pool that averages or adds multiplies each window's sum by, with one sample and one channel.
Value pool_shares(Graph& graph, const PoolAttributes& op, const Shape& image, DType dtype);

}  // namespace dunnock
