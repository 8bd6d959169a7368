// Quantised operators, as their formulas on floats and wide integers.
#include <bit>
#include <cmath>

#include "core/axes.h"
#include "core/integer.h"
#include "formats/onnx/operator.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// A scale or a zero point, for the whole of x, for each index of an axis, or for each block along it.
Value spread(const Call& n, Value parameter, Value x) {
  if (parameter.elements() == 1) return reshape(parameter, {});
  const int axis = normalize_axis(n.integer("axis", 1), x.rank());
  const int64_t block = n.integer("block_size", 0);
  if (block <= 0) return along_axis(parameter, axis, x.rank());
  return gather(parameter, iota(n.graph(), x.dim(axis)) / static_cast<double>(block), axis);
}

Value saturate(Value x, DType dtype) {
  require(is_integer(dtype), "cannot quantise to {}", dtype);
  const double span = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double low = dtype < DType::u8 ? -span / 2 : 0;
  return cast(clamp(x, low, low + span - 1), dtype);
}

Value quantize(Value scaled, Value zero_point) {
  return saturate(unary(UnaryKind::round, scaled) + cast(zero_point, scaled.dtype()), zero_point.dtype());
}

Value centred(Value x, Value zero_point) {
  return zero_point ? cast(x, DType::i32) - cast(zero_point, DType::i32) : cast(x, DType::i32);
}

DType type_attribute(const Call& n, std::string_view name, DType fallback) {
  return n.integer(name, 0) != 0 ? dtype_for(n.integer(name)) : fallback;
}

Value quantize_linear(const Call& n) {
  const DType precision =
      type_attribute(n, "precision", is_float(n.input(1).dtype()) ? n.input(1).dtype() : DType::f64);
  const Value x = cast(n.input(0), precision);
  const Value zero_point =
      n.optional(2) ? n.input(2) : full(n.graph(), type_attribute(n, "output_dtype", DType::u8), {}, 0);
  return quantize(x / cast(spread(n, n.input(1), x), precision), spread(n, zero_point, x));
}

Value dequantize_linear(const Call& n) {
  const Value x = n.input(0);
  const Value steps = cast(centred(x, n.optional(2) ? spread(n, n.input(2), x) : Value()), DType::f32);
  return cast(steps * cast(spread(n, n.input(1), x), DType::f32),
              type_attribute(n, "output_dtype", n.input(1).dtype()));
}

Values dynamic_quantize_linear(const Call& n) {
  const Value x = n.input(0);
  const Value low = reshape(clamp(reduce_min(x, Dims::iota(x.rank())), -INFINITY, 0), {});
  const Value span = reshape(relu(reduce_max(x, Dims::iota(x.rank()))), {}) - low;
  const Value scale = select(equal(span, scalar_like(span, 0)), scalar_like(span, 1), span / 255);
  const Value zero_point = saturate(unary(UnaryKind::round, -low / scale), DType::u8);
  return {quantize(x / scale, zero_point), scale, zero_point};
}

// A vector has an entry for each row of a matrix, or for each filter of a convolution, which is `trailing` axes up.
Value per_row(Value parameter, int trailing) {
  return parameter && parameter.rank() == 1 ? reshape(parameter, parameter.shape() + Dims::filled(trailing, 1))
                                            : parameter;
}

Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero) {
  return matmul(centred(a, per_row(a_zero, a.rank() > 1 ? 1 : 0)), centred(b, b_zero));
}

Value integer_conv(const Call& n, Value x, Value x_zero, Value w, Value w_zero, Value bias) {
  return convolve(n, centred(x, x_zero), centred(w, per_row(w_zero, w.rank() - 1)), bias);
}

Value requantize(const Call& n, Value sums, Value a_scale, Value b_scale) {
  const Value factor = cast(a_scale, DType::f32) * cast(b_scale, DType::f32) / cast(n.input(6), DType::f32);
  return quantize(cast(sums, DType::f64) * cast(factor, DType::f64), n.input(7));
}

Value qlinear_matmul(const Call& n) {
  return requantize(n, integer_matmul(n.input(0), n.input(2), n.input(3), n.input(5)), per_row(n.input(1), 1),
                    n.input(4));
}

Value qlinear_conv(const Call& n) {
  const Value sums = integer_conv(n, n.input(0), n.input(2), n.input(3), n.input(5), n.optional(8));
  return requantize(n, sums, n.input(1), per_row(n.input(4), sums.rank() - 2));
}

// Codes are packed in groups: each group is a number in base `radix`, and takes `width` bits.
struct Packing {
  explicit Packing(const Call& n) : group(n.integer("group_size", 1)) {
    radix = n.has("bits") ? int64_t{1} << std::clamp<int64_t>(n.integer("bits"), 0, 9) : n.integer("radix");
    int64_t values = 1;
    require(radix >= 2 && radix <= 256 && group > 0, "the radix must be from 2 to 256, and the group size positive");
    for (int64_t i = 0; i < group; ++i)
      require(!__builtin_mul_overflow(values, radix, &values), "a group does not fit 63 bits");
    width = std::bit_width(static_cast<uint64_t>(values - 1));
  }

  int64_t group;
  int64_t radix;
  int64_t width;
};

Value powers(Value like, int64_t base, int64_t count) {
  return pow(scalar_like(like, static_cast<double>(base)), iota(like.graph(), count));
}

// These two turn runs of `count` digits along the last axis into numbers, and back. The lowest digit comes first.
Value from_digits(Value x, int64_t base, int64_t count) {
  const int64_t numbers = ceil_div(x.dim(-1), count);
  const Value runs = reshape(with_length(x, -1, numbers * count), x.shape().with(x.rank() - 1, numbers) + Dims{count});
  return squeeze(reduce_sum(runs * powers(x, base, count), {-1}), -1);
}

Value to_digits(Value x, int64_t base, int64_t count) {
  const Value digits = binary(BinaryKind::remainder, unsqueeze(x, -1) / powers(x, base, count),
                              scalar_like(x, static_cast<double>(base)));
  return reshape(digits, x.shape().with(x.rank() - 1, x.dim(-1) * count));
}

Value pack(const Call& n) {
  const Packing p(n);
  const DType word = dtype_for(n.integer("output_type", 2));
  const Value codes = cast(move_axis(n.input(0), n.integer("axis", -1), -1), DType::i64);
  const Value words = from_digits(to_digits(from_digits(codes, p.radix, p.group), 2, p.width), 2,
                                  8 * static_cast<int64_t>(size_of(word)));
  return move_axis(cast(words, word), -1, n.integer("axis", -1));
}

Value unpack(const Call& n) {
  const Packing p(n);
  const Value words = move_axis(n.input(0), n.integer("axis", -1), -1);
  const Value bits = to_digits(cast(words, DType::i64), 2, 8 * static_cast<int64_t>(size_of(words.dtype())));
  const Value codes = to_digits(from_digits(bits, 2, p.width), p.radix, p.group);
  return move_axis(cast(slice(codes, -1, 0, n.lowering().known_integer(n.input(1))), DType::u8), -1,
                   n.integer("axis", -1));
}

}  // namespace

Operators quantization_operators() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger",
       [](const Call& n) { return integer_conv(n, n.input(0), n.optional(2), n.input(1), n.optional(3), {}); },
       kWindow},
      {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](const Call& n) { return integer_matmul(n.input(0), n.optional(2), n.input(1), n.optional(3)); }},
      {"Pack", pack, "axis bits group_size output_type radix"},
      {"QLinearConv", qlinear_conv, kWindow},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
      {"Unpack", unpack, "axis bits group_size radix"},
  };
}

}  // namespace dunnock::onnx
