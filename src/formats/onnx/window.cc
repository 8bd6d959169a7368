// Convolution and pooling. ONNX puts channels first; the transposes around each node cancel in the layout pass.
#include "ops/window.h"

#include <cmath>

#include "core/axes.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/indexing.h"
#include "ops/reduce.h"
#include "ops/sampling.h"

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
  return convolve(n, n.input(0), n.input(1), n.optional(2));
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

// With ceil_mode and count_include_pad, PyTorch and ONNX Runtime leave out the taps past the padding, and ONNX's
// reference counts them. Exported models mean the former. No exporter dilates an average, so there we follow ONNX.
Value average_pooling(const Call& n) {
  const PoolKind kind = n.flag("count_include_pad") ? PoolKind::padded_average : PoolKind::average;
  if (kind == PoolKind::average || !n.flag("ceil_mode") || n.dims("dilations").product() == 1)
    return pooled(n, kind, n.input(0));
  const Value x = to_channels_last(n.input(0));
  const Window window = window_for(n, x, n.dims("kernel_shape"));
  return to_channels_first(pool(PoolKind::sum, x, window, true) / static_cast<double>(window.size.product()));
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

// The positions count through the whole input. `storage_order` 1 makes the spatial axes column-major.
Values max_pooling(const Call& n) {
  const Value y = pooled(n, PoolKind::max, n.input(0));
  if (!n.wants_output(1)) return {y};
  const Value x = to_channels_last(n.input(0));
  const Window window = window_for(n, x, n.dims("kernel_shape"));
  const Dims overhang = n.flag("ceil_mode") ? overhang_for(x.shape(), window) : Dims::filled(window.size.size(), 0);
  Dims order = Dims::iota(x.rank());
  if (n.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Value numbers = transpose(reshape(iota(n.graph(), x.elements()), permute(n.input(0).shape(), order)), order);
  const Value wide = cast(x, DType::f64);
  const Value best = reduce(ReduceKind::arg_max, patches(wide, window, overhang, scalar_like(wide, -INFINITY)), {-2});
  const Value positions = gather_elements(patches(to_channels_last(numbers), window, overhang, {}), best, -2);
  return {y, to_channels_first(squeeze(positions, -2))};
}

Value max_unpooling(const Call& n) {
  const Value x = n.input(0);
  const Window window = stated_window(n, x, n.dims("kernel_shape"));
  Shape shape = x.shape();
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    shape[axis + 2] = (shape[axis + 2] - 1) * along.stride + along.extent() - along.pad_before - along.pad_after;
  }
  if (n.optional(2)) shape = n.lowering().known_dims(n.input(2));
  const Value zeros = full(n.graph(), x.dtype(), {shape.product()}, 0);
  return reshape(scatter_elements(zeros, reshape(n.input(1), {-1}), reshape(x, {-1}), 0), shape);
}

// The reverse of taking patches: each entry is added to the pixel that it would have come from.
Value columns_to_image(const Call& n) {
  const Value x = n.input(0);
  const Dims size = n.lowering().known_dims(n.input(1));
  const Value pixels = reshape(iota(n.graph(), size.product()), Dims{1} + size + Dims{1});
  const Window window = stated_window(n, pixels, n.lowering().known_dims(n.input(2)));
  const int64_t taps = window.size.product();
  // What falls in the padding goes to one extra pixel.
  const Value spare = scalar_like(pixels, static_cast<double>(size.product()));
  const Value targets = reshape(patches(pixels, window, Dims::filled(size.size(), 0), spare), {-1, 1});
  const Value entries = reshape(transpose(reshape(x, {-1, taps, x.dim(2)}), {2, 1, 0}), {taps * x.dim(2), -1});
  const Value sums = scatter_nd(full(n.graph(), x.dtype(), {size.product() + 1, entries.dim(1)}, 0), targets, entries,
                                BinaryKind::add);
  return reshape(transpose(slice(sums, 0, 0, size.product()), {1, 0}), Dims{x.dim(0), x.dim(1) / taps} + size);
}

// Each tap reads the image at its place in the window plus an offset, and the rest is a pointwise convolution.
Value deformable_convolution(const Call& n) {
  const Value x = to_channels_last(n.input(0));
  const Value weights = to_channels_last(n.input(1));
  const Window window = stated_window(n, x, spatial_dims(weights.shape()));
  const Dims size = n.input(2).shape().range(2, x.rank());
  const auto [batch, taps, sets, groups] =
      std::array{x.dim(0), window.size.product(), n.integer("offset_group", 1), n.integer("group", 1)};
  require(sets > 0 && groups > 0, "the numbers of groups must be positive");
  const Value offsets = reshape(n.input(2), {batch * sets, taps, size.size(), size.product()});
  Values coordinates;
  for (int axis = 0; axis < size.size(); ++axis) {
    const auto position = [=](int64_t i) {
      return static_cast<double>(
          WindowAxis(window, axis)
              .position(index_at(i % size.product(), size)[axis], index_at(i / size.product(), window.size)[axis]));
    };
    coordinates.push_back(
        take(offsets, 2, axis) +
        tabulate(n.graph(), {x.dtype(), {taps, size.product()}},
                 Digest{}.then("deformed", window.size, window.stride, window.dilation, window.pad_before, size, axis),
                 position));
  }
  const Value images = move_axis(reshape(x, x.shape().range(0, x.rank() - 1) + Dims{sets, -1}), -2, 1);
  Value read = sample_image(reshape(images, Dims{batch * sets} + spatial_dims(x.shape()) + Dims{-1}), coordinates, {});
  if (n.optional(4)) read = read * reshape(n.input(4), {batch * sets, taps, size.product(), 1});
  const Value columns = reshape(transpose(reshape(read, {batch, sets, taps, size.product(), -1}), {0, 3, 1, 4, 2}),
                                {batch, size.product(), -1});
  const Value y = conv(columns, reshape(n.input(1), {weights.dim(0), 1, -1}), n.optional(3), {}, groups);
  return to_channels_first(reshape(y, Dims{batch} + size + Dims{weights.dim(0)}));
}

Values causal_convolution(const Call& n) {
  const Value x = n.input(0);
  const Value weights = to_channels_last(n.input(1));
  const Window window =
      completed({.size = spatial_dims(weights.shape()), .dilation = {n.integer("dilation", 1)}}, x.shape());
  const int64_t history = WindowAxis(window, 0).extent() - 1;
  const Value all =
      concat({n.optional(3) ? n.input(3) : full(n.graph(), x.dtype(), x.shape().with(2, history), 0), x}, 2);
  const Value y = to_channels_first(conv(to_channels_last(all), weights, n.optional(2), window, x.dim(1)));
  return {n.choice("activation", {"none", "silu", "swish"}) == 0 ? y : silu(y), slice(all, 2, x.dim(2), history)};
}

}  // namespace

Value convolve(const Call& n, Value image, Value filters, Value bias) {
  const Value x = to_channels_last(image);
  const Value weights = to_channels_last(filters);
  const Window window = window_for(n, x, spatial_dims(weights.shape()));
  return to_channels_first(conv(x, weights, bias, window, n.integer("group", 1)));
}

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
      {"CausalConvWithState", causal_convolution, "activation dilation"},
      {"Col2Im", columns_to_image, "dilations pads strides"},
      {"DeformConv", deformable_convolution, "dilations group kernel_shape offset_group pads strides"},
      {"MaxUnpool", max_unpooling, "kernel_shape pads strides"},
      {"MaxPool", max_pooling, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
  };
}

}  // namespace dunnock::onnx
