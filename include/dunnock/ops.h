// The operators that graphs are built from. Each adds nodes to the graph of its operands, infers the result's type,
// and throws Error if the operands do not fit. Broadcasting follows NumPy, and negative axes count from the end.
#pragma once

#include "dunnock/value.h"

#pragma GCC visibility push(default)
namespace dunnock {

// A constant with the element type and rank of `like`, and one element.
Value scalar_like(Value like, double value);

// Element-wise arithmetic.
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator-(double a, Value b);
Value operator/(double a, Value b);
Value operator-(Value x);
Value minimum(Value a, Value b);
Value maximum(Value a, Value b);
Value pow(Value base, Value exponent);
Value abs(Value x);
Value sqrt(Value x);
Value exp(Value x);
Value log(Value x);
Value erf(Value x);
Value floor(Value x);
Value cast(Value x, DType dtype);

// Comparison and choice.
Value equal(Value a, Value b);
Value less(Value a, Value b);
Value less_equal(Value a, Value b);
Value logical_not(Value x);
Value select(Value condition, Value if_true, Value if_false);

// Activations. All of them pass NaN through.
Value clamp(Value x, double low, double high);
Value relu(Value x);
Value prelu(Value x, Value slope);
Value sigmoid(Value x);
Value tanh(Value x);
Value silu(Value x);
Value hard_sigmoid(Value x, double slope = 1.0 / 6, double offset = 0.5);
Value hard_swish(Value x);
Value gelu(Value x);
Value gelu_tanh(Value x);

// Data movement.
// One entry of `shape` may be -1, and takes the size that is left.
Value reshape(Value x, Shape shape);
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
// Axis i of the result is axis order[i] of x.
Value transpose(Value x, const Dims& order);
// Takes `count` entries of one axis: start, start + step, ...
Value slice(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Value broadcast(Value x, const Shape& shape);
Value concat(const Values& parts, int64_t axis);
enum class PadMode : uint8_t { constant, reflect, symmetric, edge, wrap };
// `fill` has one element and is zero if absent.
Value pad(Value x, const Dims& before, const Dims& after, PadMode mode = PadMode::constant, Value fill = {});
// Replaces `axis` by the shape of `indices`. Negative indices count from the end; one out of range fails the run.
Value gather(Value x, Value indices, int64_t axis);

// Reductions keep each reduced axis, with size 1.
Value reduce_sum(Value x, const Dims& axes);
Value reduce_mean(Value x, const Dims& axes);
Value reduce_max(Value x, const Dims& axes);
Value reduce_min(Value x, const Dims& axes);
Value softmax(Value x, int64_t axis = -1);
Value log_softmax(Value x, int64_t axis = -1);
// Over the last axis. `scale` and `bias` are optional.
Value layer_norm(Value x, Value scale = {}, Value bias = {}, float epsilon = 1e-5f);
Value rms_norm(Value x, Value scale = {}, float epsilon = 1e-5f);

// NumPy's matmul.
Value matmul(Value a, Value b);
// x[..., inputs] times weights[outputs, inputs], plus the optional bias[outputs].
Value dense(Value x, Value weights, Value bias = {});
// softmax(scale * q k' + mask) v for each head. q, k and v are [batch, length, heads * size], and the optional
// mask broadcasts to [batch, heads, q's length, k's length].
Value attention(Value q, Value k, Value v, int64_t heads, float scale, Value mask = {});

// A sliding window, with one entry per spatial axis. Empty lists mean stride 1, dilation 1 and no padding.
struct Window {
  Dims size = {};  // Convolutions take it from their weights.
  Dims stride = {};
  Dims dilation = {};
  Dims pad_before = {};
  Dims pad_after = {};
};

// Images are channels-last: x is [batch, spatial..., channels], and weights [outputs, spatial..., channels / groups].
Value conv(Value x, Value weights, Value bias = {}, Window window = {}, int64_t groups = 1);
// Each input pixel adds a window's worth to the result. Padding is cut from it, and negative padding extends it.
Value conv_transpose(Value x, Value weights, Value bias = {}, Window window = {}, int64_t groups = 1);
Value max_pool(Value x, Window window);
// Padding does not count towards the average.
Value average_pool(Value x, Window window);

}  // namespace dunnock
#pragma GCC visibility pop
