// Transcendental functions on vectors, within a few units in the last place. All of them pass NaN through.
// Unless they are a series, the coefficients are minimax fits of the relative error on the stated intervals.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// The coefficients run from the highest power down.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// 2^n e^r, with |r| <= ln(2) / 2.
HWY_INLINE Vec exp_of(Vec x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  x = clamped(x, -104, 89);
  const Vec shifted = hn::MulAdd(x, splat(1.44269504f), splat(kRounder));
  const Vec n = shifted - splat(kRounder);
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4f), hn::MulAdd(n, splat(-0.693359375f), x));
  const Vec power = polynomial(r, 0.00833332109f, 0.041875625f, 0.166669363f, 0.499993739f, 0.999999946f, 1.0f);
#if HWY_TARGET == HWY_AVX3
  return Vec{_mm512_scalef_ps(power.raw, n.raw)};
#else
  // In two steps, since 2^n alone may be out of range.
  const auto exponent = hn::BitCast(kInts, shifted) - hn::BitCast(kInts, splat(kRounder));
  const auto half = hn::ShiftRight<1>(exponent);
  const auto two_to = [](auto e) DUNNOCK_INLINE_LAMBDA {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(e + hn::Set(kInts, 127)));
  };
  return power * two_to(half) * two_to(exponent - half);
#endif
}

HWY_INLINE Vec sigmoid_of(Vec x) {
  return splat(1) / (splat(1) + exp_of(hn::Neg(x)));
}

// With x = 2^n m and m in [sqrt(1/2), sqrt(2)), log(m) = 2 atanh((m - 1) / (m + 1)).
HWY_INLINE Vec log_of(Vec x) {
  const auto bits = hn::BitCast(kInts, x);
  const auto exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(0.70710678f)));
  const Vec m = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vec s = (m - splat(1)) / (m + splat(1));
  const Vec series = s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f);
  const Vec result = hn::MulAdd(hn::ConvertTo(kFloats, exponent), splat(0.693147181f), series);
  const Vec special = hn::IfThenElse(x == splat(0), splat(-kInfinity), hn::Sqrt(x));  // Also infinity, and NaN below 0.
  return hn::IfThenElse(hn::And(x > splat(0), x < splat(kInfinity)), result, special);
}

// The quotient undoes the rounding of 1 + x.
HWY_INLINE Vec log1p_of(Vec x) {
  const Vec sum = x + splat(1);
  return hn::IfThenElse(hn::Or(sum == splat(1), x == splat(kInfinity)), x, log_of(sum) * (x / (sum - splat(1))));
}

// Past 3.92 the result rounds to 1.
HWY_INLINE Vec erf_of(Vec x) {
  const Vec t = x * x;
  const Vec p =
      polynomial(t, 2.05009084e-06f, 0.000284881254f, 0.00376556649f, 0.0527485624f, 0.190405341f, 1.12837915f);
  const Vec q = polynomial(t, 3.80916766e-05f, 0.00116252273f, 0.0149691143f, 0.114108636f, 0.502075081f, 1.0f);
  return hn::IfThenElse(t > splat(3.92f * 3.92f), hn::CopySignToAbs(splat(1), x), x * p / q);
}

// The C library's result in the lanes that are `far`.
static HWY_NOINLINE HWY_MAYBE_UNUSED Vec exact_wave(Vec x, Vec usual, float far, bool is_cosine) {
  float angles[kLanes];
  float results[kLanes];
  Whole().store(x, angles);
  Whole().store(usual, results);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (__builtin_fabsf(angles[i]) >= far)
      results[i] = is_cosine ? __builtin_cosf(angles[i]) : __builtin_sinf(angles[i]);
  }
  return Whole().load(results);
}

// The sine of what is left after n half turns, by Taylor's series. Pi is split so that its products with n are exact.
template <bool kIsCosine>
HWY_INLINE Vec wave_of(Vec x) {
  constexpr float kFar = 6000;
  constexpr float kRounder = 0x1.8p23f;
  const Vec shifted = hn::MulAdd(x, splat(0.318309886f), splat(kIsCosine ? 0.5f : 0)) + splat(kRounder);
  const Vec n = shifted - splat(kRounder) - splat(kIsCosine ? 0.5f : 0);
  Vec r = hn::NegMulAdd(n, splat(0x1.fb4p-11f), hn::NegMulAdd(n, splat(0x1.92p1f), x));
  r = hn::NegMulAdd(n, splat(0x1.4442d2p-23f), r);
  const Vec sine = r * polynomial(r * r, -1 / 39916800.0f, 1 / 362880.0f, -1 / 5040.0f, 1 / 120.0f, -1 / 6.0f, 1.0f);
  const Vec result = hn::Xor(sine, hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::BitCast(kInts, shifted))));
  return hn::AllFalse(kFloats, hn::Abs(x) >= splat(kFar)) ? result : exact_wave(x, result, kFar, kIsCosine);
}

// Past 9 the result rounds to 1.
HWY_INLINE Vec tanh_of(Vec x) {
  const Vec t = x * x;
  const Vec p = polynomial(t, 1.33543871e-08f, 2.06088793e-05f, 0.00349557572f, 0.133810152f, 1.0f);
  const Vec q = polynomial(t, 7.77644427e-07f, 0.000328561454f, 0.0258769351f, 0.467143308f, 1.0f);
  return hn::IfThenElse(t > splat(81), hn::CopySignToAbs(splat(1), x), clamped(x * p / q, -1, 1));
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
