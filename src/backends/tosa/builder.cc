#include "backends/tosa/builder.h"

#include <cmath>
#include <cstring>

namespace dunnock::tosa {
namespace {

// The level 8K allows no longer lists of tensors.
constexpr size_t kMaxParts = 64;

Bytes encoded(Type type, const std::vector<double>& values) {
  Bytes bytes(values.size() * size_of(type));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto real = static_cast<float>(values[i]);
    const int32_t whole = type == Type::f32 ? 0 : static_cast<int32_t>(values[i]);
    std::memcpy(&bytes[i * size_of(type)], type == Type::f32 ? static_cast<const void*>(&real) : &whole, size_of(type));
  }
  return bytes;
}

Ints joined(Ints a, const Ints& b) {
  std::ranges::transform(a, b, a.begin(), [](int64_t x, int64_t y) { return std::max(x, y); });
  return a;
}

int64_t stride_of(const Tensor& x, int64_t axis) {
  return plugin::product(std::span(x.shape).subspan(axis + 1));
}

}  // namespace

void need(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

Tensor Builder::numbers(Type type, const Ints& shape, const std::vector<double>& values) {
  return constant(type, shape, encoded(type, values));
}

Tensor Builder::scalar(const Tensor& like, double value) {
  return numbers(like.type, Ints(like.rank(), 1), {value});
}

Tensor Builder::binary(Op op, const Tensor& a, const Tensor& b) {
  const bool is_logical = op >= Op::logical_and && op <= Op::logical_xor;
  need(is_logical ? a.type == Type::boolean : a.type == Type::f32 || a.type == Type::i32,
       "TOSA has no such arithmetic on this type");
  std::vector<Tensor> operands = {a, b};
  if (op == Op::mul) operands.push_back(zero_point(Type::i8));  // The shift.
  return add(op, operands, op >= Op::equal ? Type::boolean : a.type, joined(a.shape, b.shape),
             std::vector<Field>(op == Op::maximum || op == Op::minimum ? 1 : 0, kPropagateNan));
}

Tensor Builder::select(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return add(Op::select, {condition, a, b}, a.type, joined(condition.shape, joined(a.shape, b.shape)));
}

Tensor Builder::clamp(const Tensor& x, double low, double high) {
  need(low <= high, "the bounds of its clamp are crossed");
  const auto bound = [&](double value) {
    Bytes bytes = encoded(x.type, {value});
    bytes.resize(8);
    return bytes;
  };
  return add(Op::clamp, {x}, x.type, x.shape, {bound(low), bound(high), kPropagateNan});
}

Tensor Builder::reduce(Op op, Tensor x, const Ints& axes) {
  for (const int64_t axis : axes) {
    std::vector<Field> fields = {static_cast<int32_t>(axis)};
    if (op <= Op::reduce_min) fields.emplace_back(kPropagateNan);
    Ints shape = x.shape;
    shape[axis] = 1;
    x = add(op, {x}, x.type, shape, fields);
  }
  return x;
}

Tensor Builder::folded(const Tensor& x, const Ints& shape, int64_t first, const Ints& strides) {
  const int64_t size = size_of(x.type);
  Bytes content(x.content->empty() ? 0 : plugin::product(shape) * size);
  for (int64_t i = 0; i * size < std::ssize(content); ++i) {
    int64_t source = first;
    for (int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--])
      source += rest % shape[axis] * strides[axis];
    std::copy_n(x.content->data() + source * size, size, content.data() + i * size);
  }
  return constant(x.type, shape, std::move(content));
}

Tensor Builder::reshape(const Tensor& x, const Ints& shape) {
  if (x.shape == shape) return x;
  return x.content ? constant(x.type, shape, *x.content) : add(Op::reshape, {x, sizes(shape)}, x.type, shape);
}

Tensor Builder::transpose(const Tensor& x, const Ints& order) {
  if (std::ranges::is_sorted(order)) return x;
  Ints shape;
  Ints strides;
  for (const int64_t axis : order) {
    shape.push_back(x.shape[axis]);
    strides.push_back(stride_of(x, axis));
  }
  return x.content ? folded(x, shape, 0, strides) : add(Op::transpose, {x}, x.type, shape, {order});
}

Tensor Builder::slice(const Tensor& x, const Ints& start, const Ints& shape) {
  if (x.shape == shape) return x;
  if (!x.content) return add(Op::slice, {x, sizes(start), sizes(shape)}, x.type, shape);
  Ints strides;
  while (strides.size() < shape.size()) strides.push_back(stride_of(x, std::ssize(strides)));
  return folded(x, shape, std::inner_product(start.begin(), start.end(), strides.begin(), int64_t{0}), strides);
}

Tensor Builder::slice(const Tensor& x, int axis, int64_t start, int64_t count) {
  Ints corner(x.rank());
  Ints shape = x.shape;
  corner[axis] = start;
  shape[axis] = count;
  return slice(x, corner, shape);
}

Tensor Builder::broadcast(const Tensor& x, const Ints& shape) {
  Ints repeats = shape;
  std::ranges::transform(shape, x.shape, repeats.begin(), std::divides());
  return x.shape == shape ? x : add(Op::tile, {x, sizes(repeats)}, x.type, shape);
}

Tensor Builder::concat(std::vector<Tensor> parts, int axis) {
  while (parts.size() > kMaxParts) {
    const Tensor last = concat({parts.end() - kMaxParts, parts.end()}, axis);
    parts.resize(parts.size() - kMaxParts);
    parts.push_back(last);
  }
  Ints shape = parts[0].shape;
  for (const Tensor& part : std::span(parts).subspan(1)) shape[axis] += part.shape[axis];
  return parts.size() == 1 ? parts[0] : add(Op::concat, parts, parts[0].type, shape, {axis});
}

Tensor Builder::pad(const Tensor& x, const Ints& before, const Ints& after, const Tensor& fill) {
  Ints shape = x.shape;
  Ints padding;
  for (int axis = 0; axis < x.rank(); ++axis) {
    need(before[axis] >= 0 && after[axis] >= 0, "TOSA has no negative padding");
    padding.insert(padding.end(), {before[axis], after[axis]});
    shape[axis] += before[axis] + after[axis];
  }
  return shape == x.shape ? x : add(Op::pad, {x, sizes(padding), reshape(fill, {1})}, x.type, shape);
}

Tensor Builder::gather(const Tensor& x, int axis, const Tensor& indices) {
  need(x.type != Type::boolean, "TOSA gathers no booleans");
  const int64_t inner = stride_of(x, axis);
  const int64_t outer = x.elements() / x.shape[axis] / inner;
  const int64_t count = indices.elements();
  Ints shape = x.shape;
  shape[axis] = count;
  return reshape(
      add(Op::gather,
          {reshape(x, {outer, x.shape[axis], inner}), broadcast(reshape(indices, {1, count}), {outer, count})}, x.type,
          {outer, count, inner}),
      shape);
}

Tensor Builder::gather(const Tensor& x, int axis, const Ints& indices) {
  return gather(x, axis, numbers(Type::i32, {std::ssize(indices)}, {indices.begin(), indices.end()}));
}

// A factor is a 31-bit multiplier over 2 to the shift.
Tensor Builder::rescale(const Tensor& x, const Rescaling& how) {
  std::vector<double> multipliers;
  std::vector<double> shifts;
  for (const double factor : how.factors) {
    need(factor >= 0 && factor < 0x1p28, "a scale is out of TOSA's range");
    int exponent = 0;
    std::frexp(factor, &exponent);
    const int shift = std::min(31 - exponent, 62);
    shifts.push_back(shift);
    multipliers.push_back(std::min<double>(std::round(std::ldexp(factor, shift)), INT32_MAX));
  }
  const Ints count = {std::ssize(shifts)};
  return add(Op::rescale,
             {x, numbers(Type::i32, count, multipliers), numbers(Type::i8, count, shifts),
              zero_point(x.type, how.input_zero), zero_point(how.to, how.output_zero)},
             how.to, x.shape, {true, kSingleRound, shifts.size() > 1, how.input_unsigned, how.output_unsigned});
}

}  // namespace dunnock::tosa
