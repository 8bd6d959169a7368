// Element-wise functions over a matrix.
#include "backends/cpu/simd/map.h"
#include "backends/cpu/simd/functions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

using enum MapOp;

HWY_INLINE Vec hard_gate(Vec x, float slope, float offset) {
  return clamped(hn::MulAdd(x, splat(slope), splat(offset)), 0, 1);
}

template <MapOp kOp>
HWY_INLINE Vec compute(Vec x, float a, float b) {
  const Vec one = splat(1);
  if constexpr (kOp == neg) return hn::Neg(x);
  if constexpr (kOp == abs) return hn::Abs(x);
  if constexpr (kOp == floor) return hn::Floor(x);
  if constexpr (kOp == ceil) return hn::Ceil(x);
  if constexpr (kOp == round) return hn::Round(x);
  if constexpr (kOp == sqrt) return hn::Sqrt(x);
  if constexpr (kOp == exp) return exp_of(x);
  if constexpr (kOp == log) return log_of(x);
  if constexpr (kOp == log1p) return log1p_of(x);
  if constexpr (kOp == erf) return erf_of(x);
  if constexpr (kOp == sigmoid) return sigmoid_of(x);
  if constexpr (kOp == tanh) return tanh_of(x);
  if constexpr (kOp == sin || kOp == cos) return wave_of<kOp == cos>(x);
  if constexpr (kOp == clamp) return clamped(x, a, b);
  if constexpr (kOp == hard_sigmoid) return hard_gate(x, a, b);
  if constexpr (kOp == hard_swish) return x * hard_gate(x, a, b);
  if constexpr (kOp == silu) return x / (one + two_to_the(x * splat(-kLog2E)));
  if constexpr (kOp == gelu) return x * normal_below(x);
  if constexpr (kOp == gelu_tanh)
    return x / (one + two_to_the(x * polynomial(x * x, -0.0713548163 * kLog2E, -1.59576912 * kLog2E)));
  return x;
}

// The slope of x * sigmoid(u), where `growth` is x times the slope of u.
HWY_INLINE Vec gated_slope(Vec u, Vec growth) {
  const Vec gate = sigmoid_of(u);
  return gate * hn::MulAdd(growth, splat(1) - gate, splat(1));
}

template <MapOp kOp>
HWY_INLINE Vec compute_gradient(Vec dy, Vec x, float a, float b) {
  const Vec line = hn::MulAdd(x, splat(a), splat(b));
  if constexpr (kOp == clamp_gradient) return inside(dy, x, a, b);
  if constexpr (kOp == hard_sigmoid_gradient) return inside(dy * splat(a), line, 0, 1);
  if constexpr (kOp == hard_swish_gradient) return dy * (clamped(line, 0, 1) + inside(x * splat(a), line, 0, 1));
  if constexpr (kOp == silu_gradient) return dy * gated_slope(x, x);
  if constexpr (kOp == gelu_gradient)
    return dy * hn::MulAdd(x * splat(0.398942280f), two_to_the(x * x * splat(-0.5f * kLog2E)), normal_below(x));
  return dy * gated_slope(x * polynomial(x * x, 0.0713548163f, 1.59576912f),
                          x * polynomial(x * x, 0.214064449f, 1.59576912f));
}

template <MapOp kOp>
HWY_INLINE Vec compute(Vec x, Vec y) {
  if constexpr (kOp == add) return x + y;
  if constexpr (kOp == sub) return x - y;
  if constexpr (kOp == mul) return x * y;
  if constexpr (kOp == div) return x / y;
  if constexpr (kOp == min) return smaller_of(x, y);
  if constexpr (kOp == max) return larger_of(x, y);
  if constexpr (kOp == prelu) return hn::IfThenElse(x < splat(0), x * y, x);
  return hn::IfThenElseZero(kOp == equal ? x == y : kOp == less ? x < y : x <= y, splat(1));
}

template <class Access>
HWY_INLINE Vec read(const float* row, bool repeats, int64_t column, const Access& access) {
  return repeats ? splat(*row) : access.load(row + column);
}

// Stores value(rows, column, access) at each vector of the output; `rows` holds each operand's current row.
template <int kOperands, class Compute>
HWY_INLINE void fill(const MapArgs& args, Compute value) {
  for_each_result<float, float, kOperands>(
      args, [&](auto& rows, float* out, int64_t column, auto access)
                DUNNOCK_INLINE_LAMBDA { access.store(value(rows, column, access), out + column); });
}

template <MapOp kOp>
void map_unary(const MapArgs& m) {
  fill<1>(m, [a = m.a, b = m.b, repeats = m.in[0].repeats](auto& rows, int64_t column, auto access)
                 DUNNOCK_INLINE_LAMBDA { return compute<kOp>(read(rows[0], repeats, column, access), a, b); });
}

template <MapOp kOp>
void map_binary(const MapArgs& m) {
  const auto run = [&](bool x_repeats, bool y_repeats) DUNNOCK_INLINE_LAMBDA {
    fill<2>(m, [=, a = m.a, b = m.b](auto& rows, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec x = read(rows[0], x_repeats, column, access);
      const Vec y = read(rows[1], y_repeats, column, access);
      return kOp < clamp_gradient ? compute<kOp>(x, y) : compute_gradient<kOp>(x, y, a, b);
    });
  };
  // The operands of a gradient seldom repeat.
  if (m.in[0].repeats || (kOp >= clamp_gradient && m.in[1].repeats)) return run(m.in[0].repeats, m.in[1].repeats);
  kOp < clamp_gradient&& m.in[1].repeats ? run(false, true) : run(false, false);
}

// The product is rounded, as it would be by itself.
template <MapOp kOp>
void map_ternary(const MapArgs& m) {
  const auto run = [&](auto repeats) DUNNOCK_INLINE_LAMBDA {
    fill<3>(m, [&](auto& rows, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const auto operand = [&](int i) DUNNOCK_INLINE_LAMBDA { return read(rows[i], repeats(i), column, access); };
      return kOp == select ? hn::IfThenElse(operand(0) == splat(0), operand(2), operand(1))
                           : operand(0) * operand(1) + operand(2);
    });
  };
  const bool repeats[] = {m.in[0].repeats, m.in[1].repeats, m.in[2].repeats};
  if (repeats[0] || repeats[1] || repeats[2]) return run([&](int i) DUNNOCK_INLINE_LAMBDA { return repeats[i]; });
  run([](int) DUNNOCK_INLINE_LAMBDA { return false; });
}

template <MapOp kOp = MapOp::copy>
MapFunction function_for(MapOp op) {
  if constexpr (kOp == select) {
    return op == select ? map_ternary<select> : map_ternary<multiply_add>;
  } else {
    if (op != kOp) return function_for<static_cast<MapOp>(static_cast<int>(kOp) + 1)>(op);
    if constexpr (kOp < add) {
      return map_unary<kOp>;
    } else {
      return map_binary<kOp>;
    }
  }
}

}  // namespace

MapFunction map_function(MapOp op) {
  return function_for(op);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
