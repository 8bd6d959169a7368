#include "ops/quantize.h"

#include <cfloat>
#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "core/element.h"
#include "ops/movement.h"

namespace dunnock {

Grid Grid::of(DType dtype, float scale, int32_t zero) {
  require(is_narrow(dtype) || dtype == DType::i32, "{} cannot hold quantised values", dtype);
  const int64_t span = int64_t{1} << 8 * size_of(dtype);
  const int64_t low = dtype < DType::u8 ? -span / 2 : 0;
  require(zero >= low && zero < low + span, "the zero point {} is outside the range of {}", zero, dtype);
  return {dtype, scale, zero, static_cast<int32_t>(low), static_cast<int32_t>(low + span - 1)};
}

bool Grid::takes_scale(double scale) {
  return scale >= FLT_MIN && scale <= FLT_MAX;
}

int32_t Grid::nearest(double real) const {
  const double steps = std::isnan(real) ? 0 : std::nearbyint(static_cast<float>(real) / scale);
  return static_cast<int32_t>(std::clamp<double>(steps + zero, low, high));
}

Types Quantize::infer(Inputs inputs) const {
  require(inputs[0].dtype() == DType::f32 && is_narrow(dtype), "cannot quantise {} to {}", inputs[0].dtype(), dtype);
  return {{dtype, inputs[0].shape()}};
}

Values Quantize::decompose(Inputs inputs) const {
  const Value steps = unary(UnaryKind::round, inputs[0] / scale);
  return {cast(clamp(select(equal(steps, steps), steps, scalar_like(steps, 0)) + zero, low, high), dtype)};
}

Types Dequantize::infer(Inputs inputs) const {
  require(inputs[0].dtype() == dtype, "cannot dequantise {} as {}", inputs[0].dtype(), dtype);
  return {{DType::f32, inputs[0].shape()}};
}

Values Dequantize::decompose(Inputs inputs) const {
  return {(cast(inputs[0], DType::f32) - zero) * scale};
}

Types IntegerBinary::infer(Inputs inputs) const {
  return {{output.dtype, broadcast_shapes(inputs[0].shape(), inputs[1].shape())}};
}

Values IntegerBinary::decompose(Inputs inputs) const {
  const Value a = dequantize(inputs[0], terms[0].factor, terms[0].zero);
  const Value b = dequantize(inputs[1], terms[1].factor, terms[1].zero);
  return {quantize(multiplies ? a * b : a + b, output)};
}

std::vector<Attribute> Lookup::list_attributes() const {
  return {{"table", "", to_vector<int64_t>(table->get())}};
}

Values Lookup::decompose(Inputs inputs) const {
  // A negative index counts from the end, which is where its bit pattern lies.
  return {gather(inputs[0].graph().add_constant(table), cast(inputs[0], DType::i32), 0)};
}

Types DynamicQuantize::infer(Inputs inputs) const {
  const Value x = inputs[0];
  require(x.dtype() == DType::f32, "cannot quantise {} dynamically", x.dtype());
  const Shape grids = x.shape().range(0, axis) + Dims::filled(x.rank() - axis, 1);
  return {{DType::u8, x.shape()}, {DType::f32, grids}, {DType::u8, grids}};
}

Values DynamicQuantize::decompose(Inputs inputs) const {
  const Value x = inputs[0];
  const Dims axes = Dims::iota(x.rank()).range(axis, x.rank());
  const Value below = relu(-reduce_min(x, axes));
  const Value above = relu(reduce_max(x, axes));
  const Value step = symmetric ? maximum(below, above) / 127 : (above + below) / 255;
  const Value scale = select(less(step, scalar_like(step, FLT_MIN)), scalar_like(step, 1), step);
  const Grid bytes = Grid::of(DType::u8);
  const Value zero = quantize(symmetric ? broadcast(scalar_like(x, 128), scale.shape()) : below / scale, bytes);
  const Value steps = unary(UnaryKind::round, x / scale);
  return {quantize(select(equal(steps, steps), steps, scalar_like(x, 0)) + cast(zero, DType::f32), bytes), scale, zero};
}

Value quantize(Value x, const Grid& grid) {
  return apply<Quantize>(grid, {x});
}

Value dequantize(Value stored, float scale, int32_t zero) {
  return apply<Dequantize>(Grid::of(stored.dtype(), scale, zero), {stored});
}

Values Snap::decompose(Inputs inputs) const {
  return {snap(inputs[0], *this)};
}

Value snap(Value x, const Grid& grid) {
  return dequantize(quantize(x, grid), grid.scale, grid.zero);
}

Values dynamic_quantize(Value x, int axis, bool symmetric) {
  return add_node(std::make_shared<DynamicQuantize>(DynamicQuantizeAttributes{axis, symmetric}), {x}).outputs();
}

}  // namespace dunnock
