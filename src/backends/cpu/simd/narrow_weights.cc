// Between floats and the 16-bit forms that weights are kept in.
#include "backends/cpu/simd/instructions.h"
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

template <class In, class Out, class Convert>
HWY_INLINE void convert_rows(RowsOf<In, Out> m, Convert convert) {
  if (m.in_pitch == m.columns && m.out_pitch == m.columns) m = {m.in, 0, m.out, 0, 1, m.rows * m.columns};
  for (; m.rows > 0; --m.rows, m.in += m.in_pitch, m.out += m.out_pitch) {
    for_each_vector(m.columns,
                    [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA { convert(m.in + at, m.out + at, access); });
  }
}

constexpr hn::Rebind<uint16_t, decltype(kInts)> kHalfBits;

using Halves = hn::Vec<hn::Rebind<uint16_t, hn::ScalableTag<int32_t>>>;

// Rounds to nearest even.
HWY_INLINE Halves to_bf16(Vec x) {
#if defined(__AVX512BF16__)
  return {reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(x.raw))};
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  return Halves(vreinterpret_u16_bf16(vcvt_bf16_f32(x.raw)));
#else
  const Int bits = hn::BitCast(kInts, hn::IfThenElse(x == x, x, splat(__builtin_nanf(""))));
  const Int rounded = bits + hn::Set(kInts, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(kInts, 1));
  return hn::DemoteTo(kHalfBits, hn::ShiftRight<16>(rounded) & hn::Set(kInts, 0xffff));
#endif
}

HWY_INLINE Halves to_fp16(Vec x) {
#if HWY_TARGET == HWY_SSSE3
  // Highway's stand-in truncates, and loses infinities and NaN.
  const Vec size = hn::Abs(x);
  const Int bits = hn::BitCast(kInts, size);
  const Int normal =
      hn::ShiftRight<13>(bits - hn::Set(kInts, (112 << 23) - 0xfff) + (hn::ShiftRight<13>(bits) & hn::Set(kInts, 1)));
  // A step of the floats above a half is that of fp16's subnormal numbers.
  const Int subnormal = hn::BitCast(kInts, size + splat(0.5f)) - hn::BitCast(kInts, splat(0.5f));
  const Int code =
      hn::IfThenElse(hn::RebindMask(kInts, size < splat(0x1p-14f)), subnormal, hn::Min(normal, hn::Set(kInts, 0x7c00)));
  const Int nan = hn::IfThenZeroElse(hn::RebindMask(kInts, x == x), hn::Set(kInts, 0x200));
  return hn::DemoteTo(kHalfBits, code | nan | (hn::ShiftRight<16>(hn::BitCast(kInts, x)) & hn::Set(kInts, 0x8000)));
#else
  return hn::BitCast(kHalfBits, hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(kInts)>(), x));
#endif
}

template <Halves (*kNarrow)(Vec)>
void narrow(const RowsOf<float, uint16_t>& matrix) {
  convert_rows(matrix, [](const float* from, uint16_t* to, auto access) DUNNOCK_INLINE_LAMBDA {
    const Halves halves = kNarrow(access.load(from));
    access.kIsWhole ? hn::StoreU(halves, kHalfBits, to) : store_first(kHalfBits, halves, to, access.count());
  });
}

template <Halves (*kNarrow)(Vec)>
void narrow_pairs(const RowsOf<float, int32_t>& matrix) {
  const RowsOf<float, int32_t> m = matrix;
  for (int64_t row = 0; row < m.rows; row += 2) {
    const float* in = m.in + row * m.in_pitch;
    for_each_vector(m.columns, [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA {
      const Int first = hn::PromoteTo(kInts, kNarrow(access.load(in + at)));
      const Int second = hn::PromoteTo(kInts, kNarrow(row + 1 < m.rows ? access.load(in + m.in_pitch + at) : splat(0)));
      hn::StoreU(first | hn::ShiftLeft<16>(second), kInts, m.out + row / 2 * m.out_pitch + at);
    });
  }
}

void from_bf16(const RowsOf<uint16_t, float>& matrix) {
  convert_rows(matrix, [](const uint16_t* from, float* to, auto access) DUNNOCK_INLINE_LAMBDA {
    access.store(hn::BitCast(kFloats, hn::ShiftLeft<16>(load_widened(from, access))), to);
  });
}

void from_fp16(const RowsOf<uint16_t, float>& matrix) {
  convert_rows(matrix, [](const uint16_t* from, float* to, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto bits = access.kIsWhole ? hn::LoadU(kHalfBits, from) : load_first(kHalfBits, from, access.count());
    access.store(widened_fp16(bits), to);
  });
}

}  // namespace

void add_narrow_weights(Simd& table) {
  table.bf16.narrow = narrow<to_bf16>;
  table.bf16.narrow_pairs = narrow_pairs<to_bf16>;
  table.bf16.widen = from_bf16;
  table.fp16.narrow = narrow<to_fp16>;
  table.fp16.narrow_pairs = narrow_pairs<to_fp16>;
  table.fp16.widen = from_fp16;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
