// The quantised operators of the default domain. Each is its formula, which the passes make an integer operation.
#include "formats/onnx/quantization.h"

#include "core/axes.h"
#include "ops/coded.h"
#include "ops/constants.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace dunnock::onnx {
namespace {

// The grid, if one known and ordinary scale serves the whole tensor. Any other scale is left to the formula.
std::optional<Grid> single_grid(const Call& n, Value scale, Value zero_point) {
  const auto is_number = [](Value x) { return is_constant(x) && x.elements() == 1; };
  if (!is_number(scale) || !is_number(zero_point)) return std::nullopt;
  const double number = n.lowering().known_number(scale);
  const DType dtype = zero_point.dtype();
  if (!Grid::takes_scale(number) || (!is_narrow(dtype) && dtype != DType::i32)) return std::nullopt;
  return Grid::of(dtype, static_cast<float>(number), static_cast<int32_t>(n.lowering().known_integer(zero_point)));
}

// Gives the scales and zero points the rank of x.
Coded laid_out(Value x, Value scale, Value zero_point, ScaleLayout layout) {
  const auto lined_up = [&](Value parameter) {
    if (parameter.rank() != 1 || parameter.elements() == 1) {
      return reshape(parameter,
                     parameter.elements() == 1 ? Shape::filled(x.rank(), 1) : with_rank(parameter.shape(), x.rank()));
    }
    return along_axis(parameter, normalize_axis(layout.axis, x.rank()), x.rank());
  };
  require(scale.rank() <= std::max(x.rank(), 1) && zero_point.rank() <= std::max(x.rank(), 1),
          "scales of shape {} do not fit {}", scale.shape(), x.shape());
  Coded coded = Coded::with_broadcast(x, lined_up(scale), lined_up(zero_point));
  if (layout.block > 0 && x.rank() > 0) {
    int64_t& block = coded.block[normalize_axis(layout.axis, x.rank())];
    block = block == 1 ? layout.block : block;
  }
  return coded;
}

DType type_attribute(const Call& n, std::string_view name, DType fallback) {
  return n.integer(name, 0) != 0 ? dtype_for(n.integer(name)) : fallback;
}

ScaleLayout layout_of(const Call& n) {
  return {n.integer("axis", 1), n.integer("block_size", 0)};
}

Value quantize_linear(const Call& n) {
  const DType precision =
      type_attribute(n, "precision", is_float(n.input(1).dtype()) ? n.input(1).dtype() : DType::f64);
  return stored_output(n, cast(n.input(0), precision), 1, type_attribute(n, "output_dtype", DType::u8), layout_of(n));
}

Value dequantize_linear(const Call& n) {
  return cast(real_input(n, 0, layout_of(n)), type_attribute(n, "output_dtype", n.input(1).dtype()));
}

Values dynamic_quantize_linear(const Call& n) {
  const Values results = dynamic_quantize(cast(n.input(0), DType::f32), 0);
  return {results[0], reshape(results[1], {}), reshape(results[2], {})};
}

Value centred(Value x, Value zero_point, int64_t axis) {
  if (!zero_point) return cast(x, DType::i32);
  Coded coded = laid_out(x, zero_point, zero_point, {axis});
  coded.scales = {};
  return coded.decoded();
}

Value conv_integer(const Call& n) {
  return convolve(n, centred(n.input(0), n.optional(2), 1), centred(n.input(1), n.optional(3), 0), {});
}

Value qlinear_matmul(const Call& n) {
  return stored_output(n, matmul(real_input(n, 0, {-2}), real_input(n, 3, {-1})), 6, DType::u8);
}

Value qlinear_conv(const Call& n) {
  const Value step = reshape(cast(n.input(1), DType::f32), {}) * cast(n.input(4), DType::f32);
  const Value bias = n.optional(8) ? cast(n.input(8), DType::f32) * step : Value();
  return stored_output(n, convolve(n, real_input(n, 0), real_input(n, 3, {0}), bias), 6, DType::u8);
}

}  // namespace

Value real_input(const Call& n, size_t first, ScaleLayout layout) {
  const Value x = n.input(first);
  const Value scale = cast(n.input(first + 1), DType::f32);
  const Value zero_point = n.optional(first + 2) ? n.input(first + 2) : full(n.graph(), x.dtype(), {}, 0);
  require(zero_point.dtype() == x.dtype(), "the zero point is {}, but the tensor is {}", zero_point.dtype(), x.dtype());
  const std::optional<Grid> grid = n.stored_bits(first) == 8 ? single_grid(n, scale, zero_point) : std::nullopt;
  if (grid) return dequantize(x, grid->scale, grid->zero);
  Coded coded = laid_out(x, scale, zero_point, layout);
  coded.bits = n.stored_bits(first);
  return coded.decoded();
}

Value stored_output(const Call& n, Value real, size_t scale, DType dtype, ScaleLayout layout) {
  const Value zero_point = n.optional(scale + 1) ? n.input(scale + 1) : full(n.graph(), dtype, {}, 0);
  const Grid whole = Grid::of(zero_point.dtype());
  const bool is_ordinary = real.dtype() == DType::f32 && is_narrow(whole.dtype);
  if (const auto grid = is_ordinary ? single_grid(n, n.input(scale), zero_point) : std::nullopt)
    return quantize(real, *grid);
  const Coded coded = laid_out(real, n.input(scale), zero_point, layout);
  const DType wide = is_narrow(whole.dtype) ? DType::f32 : DType::f64;
  const auto spread = [&](Value x, DType to) { return spread_over_blocks(cast(x, to), coded.block, real.shape()); };
  const Value steps = unary(UnaryKind::round, cast(real / spread(coded.scales, real.dtype()), wide));
  const Value stored = select(equal(steps, steps), steps, scalar_like(steps, 0)) + spread(coded.zeros, wide);
  require(stored.shape() == real.shape(), "scales of shape {} do not fit {}", n.input(scale).shape(), real.shape());
  return wide == DType::f32 ? quantize(stored, whole) : cast(clamp(stored, whole.low, whole.high), whole.dtype);
}

Value integer_matmul(Value a, Value a_zero, Value b, Value b_zero) {
  return matmul(centred(a, a_zero, -2), centred(b, b_zero, -1));
}

Operators quantization_operators() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", conv_integer, kWindow},
      {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](const Call& n) { return integer_matmul(n.input(0), n.optional(2), n.input(1), n.optional(3)); }},
      {"QLinearConv", qlinear_conv, kWindow},
      {"QLinearMatMul", qlinear_matmul},
      {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate"},
      {"com.microsoft.DequantizeLinear", dequantize_linear, "axis"},
      {"com.microsoft.QuantizeLinear", quantize_linear, "axis"},
  };
}

}  // namespace dunnock::onnx
