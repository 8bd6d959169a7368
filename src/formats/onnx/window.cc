// Convolution and pooling. ONNX puts channels first; the transposes around each node cancel in the layout pass.
#include "ops/window.h"

#include "formats/onnx/operator.h"
#include "ops/movement.h"

namespace dunnock::onnx {
namespace {

enum AutoPad : uint8_t { not_set, same_upper, same_lower, valid };

AutoPad auto_pad(const Call& n) {
  return n.string("auto_pad", "").empty()
             ? not_set
             : AutoPad(n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

Window stated_window(const Call& n, Value image, const Dims& size) {
  const Dims pads = auto_pad(n) == not_set ? n.dims("pads") : Dims();
  const int half = pads.size() / 2;
  return completed({size, n.dims("strides"), n.dims("dilations"), pads.range(0, half), pads.range(half, pads.size())},
                   image.shape());
}

Window window_for(const Call& n, Value image, const Dims& size) {
  const Window window = stated_window(n, image, size);
  const AutoPad mode = auto_pad(n);
  return mode == same_upper || mode == same_lower ? with_same_padding(window, image.shape(), mode == same_lower)
                                                  : window;
}

Value convolution(const Call& n) {
  const Value x = to_channels_last(n.input(0));
  const Value weights = to_channels_last(n.input(1));
  const Window window = window_for(n, x, spatial_dims(weights.shape()));
  return to_channels_first(conv(x, weights, n.optional(2), window, n.integer("group", 1)));
}

Value transposed_convolution(const Call& n) {
  const Value x = to_channels_last(n.input(0));
  const Value stored = n.input(1);  // [channels, outputs / groups, size...]
  const int64_t groups = n.integer("group", 1);
  require(groups > 0 && stored.dim(0) % groups == 0, "{} channels do not make {} groups", stored.dim(0), groups);
  const Dims size = stored.shape().range(2, stored.rank());
  const Value grouped = reshape(stored, Dims{groups, stored.dim(0) / groups, stored.dim(1)} + size);
  const Value weights = reshape(move_axis(grouped, 1, -1), Dims{groups * stored.dim(1)} + size + Dims{grouped.dim(1)});

  Window window = stated_window(n, x, size);
  const Dims extra = n.has("output_padding") ? n.dims("output_padding") : Dims::filled(size.size(), 0);
  const Dims wanted = n.dims("output_shape");
  require(extra.size() == size.size() && (wanted.empty() || wanted.size() >= size.size()),
          "output_padding or output_shape does not fit {} spatial axes", size.size());
  const AutoPad mode = auto_pad(n);
  for (int axis = 0; axis < size.size(); ++axis) {
    const WindowAxis along(window, axis);
    if (!wanted.empty() || mode == same_upper || mode == same_lower) {
      const int64_t length =
          wanted.empty() ? x.dim(axis + 1) * along.stride : wanted[wanted.size() - size.size() + axis];
      const int64_t total = (x.dim(axis + 1) - 1) * along.stride + along.extent() + extra[axis] - length;
      window.pad_before[axis] = std::max<int64_t>(mode == same_upper ? total / 2 : total - total / 2, 0);
      window.pad_after[axis] = total - window.pad_before[axis];
    }
    window.pad_after[axis] -= extra[axis];
  }
  return to_channels_first(conv_transpose(x, weights, n.optional(2), window, groups));
}

Value pooled(const Call& n, PoolKind kind, Value channels_first) {
  const Value x = to_channels_last(channels_first);
  return to_channels_first(pool(kind, x, window_for(n, x, n.dims("kernel_shape")), n.flag("ceil_mode")));
}

Value average_pooling(const Call& n) {
  return pooled(n, n.flag("count_include_pad") ? PoolKind::padded_average : PoolKind::average, n.input(0));
}

Dims image_axes(Value x) {
  return Dims::iota(x.rank()).range(2, x.rank());
}

template <bool kGlobal>
Value lp_pooling(const Call& n) {
  const Value x = n.input(0);
  const auto p = static_cast<double>(n.integer("p", 2));
  const Value powers = pow(abs(x), scalar_like(x, p));
  return pow(kGlobal ? reduce_sum(powers, image_axes(x)) : pooled(n, PoolKind::sum, powers), scalar_like(x, 1 / p));
}

}  // namespace

Operators window_operators() {
  return {
      {"AveragePool", average_pooling, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Conv", convolution, "auto_pad dilations group kernel_shape pads strides"},
      {"ConvTranspose", transposed_convolution,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"GlobalAveragePool", [](const Call& n) { return reduce_mean(n.input(0), image_axes(n.input(0))); }},
      {"GlobalLpPool", lp_pooling<true>, "p"},
      {"GlobalMaxPool", [](const Call& n) { return reduce_max(n.input(0), image_axes(n.input(0))); }},
      {"LpPool", lp_pooling<false>, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", [](const Call& n) { return pooled(n, PoolKind::max, n.input(0)); },
       "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
  };
}

}  // namespace dunnock::onnx
