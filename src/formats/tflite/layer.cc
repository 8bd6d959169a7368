// Convolution, pooling, matrix products, resizing and normalisation.
#include <cmath>
#include <cstring>

#include "formats/plain_lowerings.h"
#include "formats/tflite/operator.h"
#include "formats/tflite/quantization.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace dunnock::tflite {
namespace {

constexpr int kSamePadding = 0;

template <class Options>
Window window_for(const Options& options, const Shape& image, const Dims& size) {
  Window window = {size, {options.stride_h(), options.stride_w()}};
  if constexpr (requires { options.dilation_h_factor(); }) {
    window.dilation = {options.dilation_h_factor(), options.dilation_w_factor()};
  }
  if constexpr (requires { options.stride_d(); }) {
    window.stride = Dims{options.stride_d()} + window.stride;
    window.dilation = Dims{options.dilation_d_factor()} + window.dilation;
  }
  return options.padding() == kSamePadding ? with_same_padding(window, image) : completed(window, image);
}

bool is_dynamic_range(const Call& n) {
  return n.is_quantized(1) && !n.is_quantized(0);
}

// A dynamic-range depthwise convolution is faster and more exact in floats.
template <class Options>
Value convolution(const Call& n, Value weights) {
  const auto& options = n.options<Options>();
  const Value x = n.input(0);
  const Window window = window_for(options, x.shape(), spatial_dims(weights.shape()));
  const int64_t groups = x.dim(-1) / std::max<int64_t>(weights.dim(-1), 1);
  const auto layer = [&](Value image, Value filters) { return conv(image, filters, {}, window, groups); };
  const bool is_symmetric = is_dynamic_range(n) && n.declared_input(1)->info.quantization;
  const Value y =
      is_dynamic_range(n) && groups == 1
          ? plus_optional(dynamic_range_layer(n.lowering(), x, weights, 1, is_symmetric, layer), n.optional(2))
          : conv(x, weights, n.optional(2), window, groups);
  return activate(y, options.fused_activation_function());
}

// Its weights are [1, height, width, outputs].
Value depthwise_convolution(const Call& n) {
  return convolution<schema::DepthwiseConv2DOptions>(n, transpose(n.input(1), {3, 1, 2, 0}));
}

// The padding is that of the convolution which maps the output back to the input.
template <class Options>
Value transposed_convolution(const Call& n, Value weights) {
  const auto& options = n.options<Options>();
  const Shape shape = n.dims(0);
  const Value x = n.input(2);
  Window window = window_for(options, shape, spatial_dims(weights.shape()));
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const WindowAxis along(window, axis);
    window.pad_after[axis] = (x.dim(axis + 1) - 1) * along.stride + along.extent() - along.pad_before -
                             std::max<int64_t>(shape[axis + 1], 0);
  }
  return activate(conv_transpose(x, weights, n.optional(3), window), options.fused_activation_function());
}

// MediaPipe's custom operator. Its options are three int32: the padding (1 for "same"), and the strides in x and y.
Value transposed_convolution_with_bias(const Call& n) {
  std::array<int32_t, 3> options{};
  require(n.custom_options().size() >= sizeof(options), "its options are cut short");
  std::memcpy(options.data(), n.custom_options().data(), sizeof(options));
  const Value x = n.input(0);
  Window window = completed({spatial_dims(n.input(1).shape()), {options[2], options[1]}}, x.shape());
  for (int axis = 0; options[0] == 1 && axis < 2; ++axis) {
    const int64_t total = std::max<int64_t>(window.size[axis] - (x.dim(axis + 1) - 1) % window.stride[axis] - 1, 0);
    window.pad_before[axis] = total / 2;
    window.pad_after[axis] = total - total / 2;
  }
  return conv_transpose(x, n.input(1), n.optional(2), window);
}

template <PoolKind kKind, bool kRootMeanSquare = false>
Value pooling(const Call& n) {
  const auto& options = n.options<schema::Pool2DOptions>();
  const Value x = n.input(0);
  const Window window = window_for(options, x.shape(), {options.filter_height(), options.filter_width()});
  const Value y = kRootMeanSquare ? sqrt(pool(kKind, square(x), window)) : pool(kKind, x, window);
  return activate(y, options.fused_activation_function());
}

Value fully_connected(const Call& n) {
  const auto& options = n.options<schema::FullyConnectedOptions>();
  if (options.weights_format() != 0) unsupported("shuffled weights are not supported");
  const Value weights = n.input(1);
  const Value x = options.keep_num_dims() ? n.input(0) : reshape(n.input(0), {-1, weights.dim(-1)});
  const Value bias = n.optional(2) ? reshape(n.input(2), {-1}) : Value();
  if (!is_dynamic_range(n)) return activate(dense(x, weights, bias), options.fused_activation_function());
  const Value y =
      dynamic_range_layer(n.lowering(), x, weights, std::max(x.rank() - 1, 0), !options.asymmetric_quantize_inputs(),
                          [](Value rows, Value matrix) { return dense(rows, matrix); });
  return activate(plus_optional(y, bias), options.fused_activation_function());
}

Value batch_matmul(const Call& n) {
  const auto& options = n.options<schema::BatchMatMulOptions>();
  const auto operand = [&](size_t index, bool adjoint) {
    return adjoint ? move_axis(n.input(index), -1, -2) : n.input(index);
  };
  return matmul(operand(0, options.adj_x()), operand(1, options.adj_y()));
}

// The coordinates are worked out in fp32, as TFLite does, because the nearest pixel depends on their rounding.
template <class Options>
Value resize_image(const Call& n) {
  const auto& options = n.options<Options>();
  const Value x = n.input(0);
  const Dims size = n.dims(1);
  require(x.rank() == 4 && size.size() == 2, "cannot resize {} to {}", x.shape(), size);
  std::vector<std::pair<int, Taps>> axes;
  for (const int axis : {1, 2}) {
    const int64_t inputs = x.dim(axis);
    const int64_t outputs = size[axis - 1];
    const int64_t corner = options.align_corners() && outputs > 1 ? 1 : 0;
    const float scale = static_cast<float>(inputs - corner) / static_cast<float>(outputs - corner);
    const float half = options.half_pixel_centers() ? 0.5f : 0;
    const auto centre = [&](int64_t i) { return (static_cast<float>(i) + half) * scale; };
    if constexpr (std::is_same_v<Options, schema::ResizeBilinearOptions>) {
      axes.emplace_back(axis, filter_taps(inputs, outputs, [&](int64_t i) { return centre(i) - half; }));
    } else {
      const auto nearest = [&](int64_t i) {
        return options.align_corners() ? std::round(centre(i)) : std::floor(centre(i));
      };
      axes.emplace_back(axis, nearest_taps(inputs, outputs, nearest));
    }
  }
  return resize(x, axes);
}

Value l2_normalization(const Call& n) {
  const Value x = n.input(0);
  const Value y = x / clamp(sqrt(reduce_sum(square(x), {-1})), 1e-6, INFINITY);
  return activate(y, n.options<schema::L2NormOptions>().fused_activation_function());
}

Value local_response_normalization(const Call& n) {
  const auto& o = n.options<schema::LocalResponseNormalizationOptions>();
  return local_response_norm(n.input(0), 3, o.radius(), o.radius(), o.bias(), o.alpha(), o.beta());
}

}  // namespace

Operators layer_operators() {
  return {
      {"AVERAGE_POOL_2D", pooling<PoolKind::average>},
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", [](const Call& n) { return convolution<schema::Conv2DOptions>(n, n.input(1)); }},
      {"DEPTHWISE_CONV_2D", depthwise_convolution},
      {"FULLY_CONNECTED", fully_connected},
      {"L2_NORMALIZATION", l2_normalization},
      {"L2_POOL_2D", pooling<PoolKind::average, true>},
      {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
      {"LOG_SOFTMAX", [](const Call& n) { return log_softmax(n.input(0)); }},
      {"MAX_POOL_2D", pooling<PoolKind::max>},
      {"RESIZE_BILINEAR", resize_image<schema::ResizeBilinearOptions>},
      {"RESIZE_NEAREST_NEIGHBOR", resize_image<schema::ResizeNearestNeighborOptions>},
      {"SOFTMAX", [](const Call& n) { return softmax(n.input(0) * n.options<schema::SoftmaxOptions>().beta()); }},
      {"TRANSPOSE_CONV",
       [](const Call& n) { return transposed_convolution<schema::TransposeConvOptions>(n, n.input(1)); }},
      {"CONV_3D", [](const Call& n) { return convolution<schema::Conv3DOptions>(n, move_axis(n.input(1), 4, 0)); }},
      {"CONV_3D_TRANSPOSE",
       [](const Call& n) { return transposed_convolution<schema::Conv3DOptions>(n, move_axis(n.input(1), 3, 0)); }},
      {"Convolution2DTransposeBias", transposed_convolution_with_bias},
  };
}

}  // namespace dunnock::tflite
