// Transcendental functions on vectors, within a few units in the last place. All of them pass NaN through.
// Unless they are a series, the coefficients are minimax fits of the relative error on the stated intervals.
#pragma once

#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {

// Horner's rule, from a sum so far.
template <class... Rest>
HWY_INLINE Vec continued(Vec sum, Vec x, Rest... rest) {
  ((sum = hn::MulAdd(sum, x, splat(static_cast<float>(rest)))), ...);
  return sum;
}

// The coefficients run from the highest power down.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, double highest, Rest... rest) {
  return continued(splat(static_cast<float>(highest)), x, rest...);
}

constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
constexpr float kLog2E = 1.44269504f;

// e^(r * unit), for an exponent within ln(2) / 2 of 0.
HWY_INLINE Vec exp_near_zero(Vec r, double unit) {
  const double square = unit * unit;
  return polynomial(r, 0.00833332109 * square * square * unit, 0.041875625 * square * square,
                    0.166669363 * square * unit, 0.499993739 * square, 0.999999946 * unit, 1);
}

// Much faster than exp_of, for an exponent that was rounded anyway. It may overflow from 2^127.5 on.
HWY_INLINE Vec two_to_the(Vec x) {
  constexpr double kLn2 = 0.693147180559945;
#if HWY_TARGET == HWY_AVX3
  const Vec r = Vec{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  return Vec{_mm512_scalef_ps(exp_near_zero(r, kLn2).raw, (x - r).raw)};
#else
  x = clamped(x, -127, 128);
  const Vec biased = x + splat(kRounder + 127);
  const Vec r = x - (biased - splat(kRounder + 127));
  return exp_near_zero(r, kLn2) * hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, biased)));
#endif
}

// 2^n e^r, with |r| <= ln(2) / 2.
HWY_INLINE Vec exp_of(Vec x) {
  x = clamped(x, -104, 89);
  const Vec shifted = hn::MulAdd(x, splat(kLog2E), splat(kRounder));
  const Vec n = shifted - splat(kRounder);
  const Vec power = exp_near_zero(hn::MulAdd(n, splat(2.12194440e-4f), hn::MulAdd(n, splat(-0.693359375f), x)), 1);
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
  return splat(1) / (splat(1) + two_to_the(x * splat(-kLog2E)));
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

// gain * erf(x * scale) / x, from the square of x. Past 3.92, erf rounds to 1 and this does not hold.
HWY_INLINE Vec erf_slope(Vec t, double scale, double gain) {
  // Both polynomials are divided by the highest coefficient of the second, which saves a multiplication.
  const double u = 1 / (scale * scale);
  const double k = 1 / 3.80916766e-05;
  const double g = gain * scale * k;
  const Vec p =
      polynomial(t, 2.05009084e-06 * g, 0.000284881254 * g * u, 0.00376556649 * g * u * u, 0.0527485624 * g * u * u * u,
                 0.190405341 * g * u * u * u * u, 1.12837915 * g * u * u * u * u * u);
  const Vec q = continued(t + splat(static_cast<float>(0.00116252273 * k * u)), t, 0.0149691143 * k * u * u,
                          0.114108636 * k * u * u * u, 0.502075081 * k * u * u * u * u, k * u * u * u * u * u);
  return p / q;
}

HWY_INLINE Vec erf_of(Vec x) {
  return hn::IfThenElse(x * x > splat(3.92f * 3.92f), hn::CopySignToAbs(splat(1), x), x * erf_slope(x * x, 1, 1));
}

// The share of a standard normal distribution that lies below x.
HWY_INLINE Vec normal_below(Vec x) {
  return hn::IfThenElse(x * x > splat(2 * 3.92f * 3.92f), hn::IfThenElseZero(x > splat(0), splat(1)),
                        hn::MulAdd(x, erf_slope(x * x, 0.707106781186548, 0.5), splat(0.5f)));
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
