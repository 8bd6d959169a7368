// The few instructions that Highway 1.0.3 lacks for integers and 16-bit floats, with a branch for each set.
//
// A Dot adds the products of two vectors of words to a vector of sums. `left` and `right` prepare its operands, each
// into kParts registers. A step of the core takes kWords words of depth. `add_lane`, if there is one, takes one lane
// of a register as the word of a. It is spelled out, since no intrinsic takes a scalar as such a register.
#pragma once

#include "backends/cpu/simd/vector.h"

#if HWY_TARGET == HWY_AVX3
#define DUNNOCK_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define DUNNOCK_X86(name) _mm256_##name
#elif HWY_ARCH_X86
#define DUNNOCK_X86(name) _mm_##name
#endif

namespace dunnock::cpu::DUNNOCK_ISA {

template <class Bits>
HWY_INLINE Vec widened_fp16(Bits bits) {
  const Vec wide = hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kInts)>(), bits));
#if HWY_TARGET == HWY_SSSE3
  // Highway's stand-in takes infinities and NaN for large numbers.
  return hn::Or(wide, hn::IfThenElseZero(splat(65504) < hn::Abs(wide), splat(__builtin_inff())));
#else
  return wide;
#endif
}

HWY_INLINE Vec load_fp16(const void* from) {
  return widened_fp16(hn::LoadU(hn::Rebind<uint16_t, decltype(kInts)>(), static_cast<const uint16_t*>(from)));
}

// For the instructions that take whole words as they are.
template <class ElementType, class SumType>
struct WordDot {
  using Element = ElementType;
  using Sum = SumType;
  static constexpr int kWords = 1;
  static constexpr int kParts = 1;
  static constexpr int kSpareRegisters = 1;
  static constexpr bool kSumsAreFloats = true;

  static HWY_INLINE Int left(Int words) { return words; }
  static HWY_INLINE Int right(Int words) { return words; }
};

struct FloatDot : WordDot<float, Vec> {
  static constexpr int kSpareRegisters = HWY_NATIVE_FMA ? 1 : 2;
  static HWY_INLINE Vec add(Vec sum, Int a, Int b) {
    return hn::MulAdd(hn::BitCast(kFloats, a), hn::BitCast(kFloats, b), sum);
  }
#if HWY_ARCH_ARM_A64
  static constexpr bool kTakesLanes = true;
  template <int kLane>
  static HWY_INLINE Vec add_lane(Vec sum, auto a, Int b) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a), "i"(kLane));
    return sum;
  }
#endif
};

#if HWY_ARCH_X86

// Highway's integer vectors on x86 have 64-bit lanes to the compiler, which then keeps each sum in both forms.
using IntSum = uint32_t __attribute__((vector_size(sizeof(Int))));

// Halves go to even. |x| is below 2^31.
HWY_INLINE Int nearest(Vec x) {
  return Int{DUNNOCK_X86(cvtps_epi32)(x.raw)};
}

// Adds `zero` to each lane and saturates it to a byte. Each block of 16 bytes takes four lanes of each vector.
HWY_INLINE Bytes saturate_blocks(Int a, Int b, Int c, Int d, Shorts zero) {
  return Bytes{DUNNOCK_X86(packus_epi16)(DUNNOCK_X86(adds_epi16)(DUNNOCK_X86(packs_epi32)(a.raw, b.raw), zero.raw),
                                         DUNNOCK_X86(adds_epi16)(DUNNOCK_X86(packs_epi32)(c.raw, d.raw), zero.raw))};
}

// Unsigned bytes of a times signed bytes of b. The instructions are spelled out, since GCC copies the sum around
// their intrinsics.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
struct ByteDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 4;
  static HWY_INLINE Sum add(Sum sum, Int a, Int b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};
using LaneByteDot = ByteDot;
#else
#define DUNNOCK_WIDENS_BYTES

// It is spelled out, since the compiler would copy the sums around, and reorder them until they spill.
HWY_INLINE IntSum add_in_place(IntSum sum, auto more) {
#ifdef __AVX__
  asm volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(more));
#else
  asm volatile("paddd %1, %0" : "+x"(sum) : "x"(more));
#endif
  return sum;
}

// The one instruction that multiplies bytes saturates, so a comes as 16-bit integers, and b is widened on the way.
// A vector of b has the first halves of its words, and then the second ones.
struct ByteDot : WordDot<uint16_t, IntSum> {
  static constexpr int kSpeed = 2;
  static constexpr int kSpareRegisters = 2;

  template <int kRows, int kVectors>
  static HWY_INLINE void add_step(Sum (&sums)[kRows][kVectors], const uint16_t* const (&a)[kRows], int64_t k,
                                  const int32_t* b) {
    DUNNOCK_UNROLL
    for (int half = 0; half < 2; ++half) {
      constexpr hn::Rebind<int8_t, decltype(kShorts)> kPairs;
      const auto* pairs = reinterpret_cast<const int8_t*>(b + half * kLanes / 2);
      Shorts weights[kVectors];
      DUNNOCK_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = hn::PromoteTo(kShorts, hn::LoadU(kPairs, pairs + 4 * v * kLanes));
      for_each_sum(sums, [&](Sum& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
        sum = add_in_place(sum, DUNNOCK_X86(madd_epi16)(broadcast_word(a[row] + k + 2 * half).raw, weights[v].raw));
      });
    }
  }
};

// Both sides are 16-bit integers already. Offsets count bytes.
struct ShortDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 2;
  static constexpr int kSpareRegisters = 2;
  static HWY_INLINE Sum add(Sum sum, Int a, Int b) { return add_in_place(sum, DUNNOCK_X86(madd_epi16)(a.raw, b.raw)); }
};

// The even and the odd bytes of both sides are widened.
struct LaneByteDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 1;
  static constexpr int kParts = 2;
  static constexpr int kSpareRegisters = kRegisters == 32 ? 6 : 4;
  struct Halves {
    Shorts even;
    Shorts odd;
  };

  static HWY_INLINE Halves left(Int words) {
    const Shorts pairs = hn::BitCast(kShorts, words);
    return {pairs & hn::Set(kShorts, 255), Shorts{DUNNOCK_X86(srli_epi16)(pairs.raw, 8)}};
  }
  static HWY_INLINE Halves right(Int words) {
    const Shorts pairs = hn::BitCast(kShorts, words);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  static HWY_INLINE Sum add(Sum sum, Halves a, Halves b) {
    return sum + Sum(DUNNOCK_X86(madd_epi16)(a.even.raw, b.even.raw)) +
           Sum(DUNNOCK_X86(madd_epi16)(a.odd.raw, b.odd.raw));
  }
};
#endif

#ifdef __AVX512BF16__
struct BFloatDot : WordDot<uint16_t, Vec> {
  static HWY_INLINE Vec add(Vec sum, Int a, Int b) {
    return Vec{_mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(a.raw), reinterpret_cast<__m512bh>(b.raw))};
  }
};
#endif

#else  // AArch64

using IntSum = Int;

HWY_INLINE Int nearest(Vec x) {
  return Int(vcvtnq_s32_f32(x.raw));
}

HWY_INLINE Bytes saturate_blocks(Int a, Int b, Int c, Int d, Shorts zero) {
  const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw), zero.raw);
  const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c.raw), d.raw), zero.raw);
  return Bytes(vqmovun_high_s16(vqmovun_s16(low), high));
}

// Signed bytes on both sides.
#ifdef __ARM_FEATURE_DOTPROD
struct LaneByteDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 4;
  static HWY_INLINE Int add(Int sum, Int a, Int b) {
    return Int(vdotq_s32(sum.raw, vreinterpretq_s8_s32(a.raw), vreinterpretq_s8_s32(b.raw)));
  }
  static constexpr bool kTakesLanes = true;
  template <int kLane>
  static HWY_INLINE Int add_lane(Int sum, auto a, Int b) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a), "i"(kLane));
    return sum;
  }
};
#else
// Each word's bytes go to the same lane of four 16-bit half vectors.
struct LaneByteDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 1;
  static constexpr int kParts = 2;
  static constexpr int kSpareRegisters = 4;
  struct Halves {
    int16x8_t first;
    int16x8_t second;
  };

  static HWY_INLINE Halves left(Int words) {
    const uint8x16_t order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const int8x16_t bytes = vqtbl1q_s8(vreinterpretq_s8_s32(words.raw), order);
    return {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
  }
  static HWY_INLINE Halves right(Int words) { return left(words); }
  static HWY_INLINE Int add(Int sum, Halves a, Halves b) {
    const auto both = [](int32x4_t total, int16x8_t x, int16x8_t y) DUNNOCK_INLINE_LAMBDA {
      return vmlal_high_s16(vmlal_s16(total, vget_low_s16(x), vget_low_s16(y)), x, y);
    };
    return Int(both(both(sum.raw, a.first, b.first), a.second, b.second));
  }
};
#endif

#ifdef __ARM_FEATURE_MATMUL_INT8
// Two rows times two columns, eight bytes deep. The two vectors of sums of a pair of rows then hold two columns each.
struct ByteDot : WordDot<uint8_t, IntSum> {
  static constexpr int kSpeed = 8;
  static constexpr int kWords = 2;
  static constexpr int kSpareRegisters = 4;

  template <int kRows, int kVectors>
  static HWY_INLINE void swap_layout(Int (&sums)[kRows][kVectors]) {
    for_each_sum(sums, [&](Int& top, int row, int vector) DUNNOCK_INLINE_LAMBDA {
      if (row % 2 != 0 || row + 1 == kRows) return;
      Int& bottom = sums[row + 1][vector];
      const Int first = hn::ConcatLowerLower(kInts, bottom, top);
      bottom = hn::ConcatUpperUpper(kInts, bottom, top);
      top = first;
    });
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_step(Int (&sums)[kRows][kVectors], const uint8_t* const (&a)[kRows], int64_t k,
                                  const int32_t* b) {
    int8x16_t pairs[(kRows + 1) / 2];
    DUNNOCK_UNROLL
    for (int row = 0; row < kRows; row += 2) {
      pairs[row / 2] =
          vreinterpretq_s8_u8(vcombine_u8(vld1_u8(a[row] + k), vld1_u8(a[smaller(row + 1, kRows - 1)] + k)));
    }
    DUNNOCK_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const int8x16_t first = vreinterpretq_s8_s32(vld1q_s32(b + 2 * vector * kLanes));
      const int8x16_t second = vreinterpretq_s8_s32(vld1q_s32(b + (2 * vector + 1) * kLanes));
      DUNNOCK_UNROLL
      for (int row = 0; row + 1 < kRows; row += 2) {
        sums[row][vector] = Int(vmmlaq_s32(sums[row][vector].raw, pairs[row / 2], first));
        sums[row + 1][vector] = Int(vmmlaq_s32(sums[row + 1][vector].raw, pairs[row / 2], second));
      }
      if constexpr (kRows % 2 != 0) {
        const int32x4_t none = vdupq_n_s32(0);
        const int8x16_t last = pairs[kRows / 2];
        Int& sum = sums[kRows - 1][vector];
        sum = sum + Int(vpaddq_s32(vdotq_s32(none, last, first), vdotq_s32(none, last, second)));
      }
    }
  }
};
#else
using ByteDot = LaneByteDot;
#endif

#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
struct BFloatDot : WordDot<uint16_t, Vec> {
  static HWY_INLINE Vec add(Vec sum, Int a, Int b) {
    return Vec(vbfdotq_f32(sum.raw, vreinterpretq_bf16_s32(a.raw), vreinterpretq_bf16_s32(b.raw)));
  }
  static constexpr bool kTakesLanes = true;
  template <int kLane>
  static HWY_INLINE Vec add_lane(Vec sum, auto a, Int b) {
    asm volatile("bfdot %0.4s, %1.8h, %2.2h[%3]" : "+w"(sum.raw) : "w"(b.raw), "w"(a), "i"(kLane));
    return sum;
  }
};
#endif

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
// Each lane holds two fp16 sums, of the even and of the odd terms.
struct HalfDot : WordDot<uint16_t, Vec> {
  static constexpr bool kSumsAreFloats = false;
  static HWY_INLINE Vec add(Vec sums, Int a, Int b) {
    // With the intrinsic, GCC keeps each sum in both types.
    asm volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(a.raw), "w"(b.raw));
    return sums;
  }
  static HWY_INLINE Vec to_floats(Vec sums) {
    const float16x8_t halves = vreinterpretq_f16_f32(sums.raw);
    return Vec(vpaddq_f32(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)));
  }
};
#endif

#endif

}  // namespace dunnock::cpu::DUNNOCK_ISA
