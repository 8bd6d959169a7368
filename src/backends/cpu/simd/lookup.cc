// Any function of a byte, from a table.
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

HWY_INLINE Bytes look_up(const uint8_t* table, Bytes indices) {
#if defined(__AVX512VBMI__)
  const auto half = [&](int64_t first) DUNNOCK_INLINE_LAMBDA {
    return _mm512_permutex2var_epi8(_mm512_loadu_si512(table + first), indices.raw,
                                    _mm512_loadu_si512(table + first + 64));
  };
  return Bytes{_mm512_mask_blend_epi8(_mm512_movepi8_mask(indices.raw), half(0), half(128))};
#elif HWY_ARCH_ARM_A64
  uint8x16_t result = vqtbl4q_u8(vld1q_u8_x4(table), indices.raw);
  DUNNOCK_UNROLL
  for (int first = 64; first < 256; first += 64)
    result = vqtbx4q_u8(result, vld1q_u8_x4(table + first), vsubq_u8(indices.raw, vdupq_n_u8(first)));
  return Bytes(result);
#else
  // A shuffle reads 16 entries, and gives 0 for an index whose top bit is set.
  Bytes result = hn::Zero(kBytes);
  DUNNOCK_UNROLL
  for (int first = 0; first < 256; first += 16, indices = indices - hn::Set(kBytes, 16)) {
    const Bytes within = hn::SaturatedAdd(indices, hn::Set(kBytes, 0x70));
    result = result | hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table + first), within);
  }
  return result;
#endif
}

void lookup(const MapArgs& m) {
  const auto* table = static_cast<const uint8_t*>(m.integer->table);
  for (int64_t row = 0; row < m.rows; ++row) {
    const uint8_t* in = static_cast<const uint8_t*>(m.in[0].data) + row * m.in[0].pitch;
    uint8_t* out = static_cast<uint8_t*>(m.out) + row * m.out_pitch;
    for_each_byte_vector(m.columns,
                         [&, repeats = m.in[0].repeats](auto load, auto store, int64_t column) DUNNOCK_INLINE_LAMBDA {
                           store(look_up(table, repeats ? hn::Set(kBytes, *in) : load(in + column)), out + column);
                         });
  }
}

}  // namespace

void add_lookup(Simd& table) {
  table.lookup = lookup;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
