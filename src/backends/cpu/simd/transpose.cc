// Transposing 32-bit elements. A last tile overlaps the one before it, so nothing is left for scalar code.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Each block of four lanes comes from a place `step` further on.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const float* from, int64_t step) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) / 4;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, from + kBlocks / 2 * step, step), load_blocks(half, from, step));
  }
}

// Four columns of as many rows as there are lanes. `starts` are those of the first five.
template <class D>
HWY_INLINE void transpose_tile(D tag, const float* in, const int64_t (&starts)[5], float* out, int64_t out_pitch) {
  const hn::Repartition<uint64_t, D> pairs;
  const auto row = [&](int i) DUNNOCK_INLINE_LAMBDA { return load_blocks(tag, in + starts[i], starts[4]); };
  const auto store = [&](auto top, auto bottom, float* to) DUNNOCK_INLINE_LAMBDA {
    hn::StoreU(hn::BitCast(tag, hn::InterleaveLower(pairs, hn::BitCast(pairs, top), hn::BitCast(pairs, bottom))), tag,
               to);
    hn::StoreU(hn::BitCast(tag, hn::InterleaveUpper(pairs, hn::BitCast(pairs, top), hn::BitCast(pairs, bottom))), tag,
               to + out_pitch);
  };
  const hn::Vec<D> rows[] = {row(0), row(1), row(2), row(3)};
  store(hn::InterleaveLower(tag, rows[0], rows[1]), hn::InterleaveLower(tag, rows[2], rows[3]), out);
  store(hn::InterleaveUpper(tag, rows[0], rows[1]), hn::InterleaveUpper(tag, rows[2], rows[3]), out + 2 * out_pitch);
}

// It goes block by block, so that both sides use their cache lines up.
template <int64_t kHeight>
void transpose_tiles(const Rows m, int shift, int64_t member_pitch) {
  if constexpr (kHeight > 4) {
    if (m.rows < kHeight) return transpose_tiles<kHeight / 2>(m, shift, member_pitch);
  }
  const auto start = [&](int64_t row) {
    return (row >> shift) * m.in_pitch + (row & ((1 << shift) - 1)) * member_pitch;
  };
  const int64_t starts[] = {0, start(1), start(2), start(3), start(4)};
  const int64_t band = m.rows > m.columns ? 128 : 48;
  for (int64_t top = 0; top < m.rows; top += band) {
    for (int64_t next = 0; next < m.columns; next += 4) {
      const int64_t column = smaller(next, m.columns - 4);
      for (int64_t wanted = top; wanted < smaller(top + band, m.rows); wanted += kHeight) {
        const int64_t row = smaller(wanted, m.rows - kHeight);
        transpose_tile(hn::FixedTag<float, kHeight>(), m.in + (row >> shift) * m.in_pitch + column, starts,
                       m.out + column * m.out_pitch + row, m.out_pitch);
      }
    }
  }
}

// From two or three planes to pixels with no gaps, or the other way.
template <int kPlanes, bool kToPixels>
void transpose_planes(const Rows m) {
  const int64_t pixels = kToPixels ? m.columns : m.rows;
  for (int64_t next = 0; next < pixels; next += kLanes) {
    const int64_t pixel = smaller(next, pixels - kLanes);
    Vec planes[3];
    if constexpr (kToPixels) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kPlanes; ++i) planes[i] = Whole().load(m.in + i * m.in_pitch + pixel);
      kPlanes == 2 ? hn::StoreInterleaved2(planes[0], planes[1], kFloats, m.out + 2 * pixel)
                   : hn::StoreInterleaved3(planes[0], planes[1], planes[2], kFloats, m.out + 3 * pixel);
    } else {
      kPlanes == 2 ? hn::LoadInterleaved2(kFloats, m.in + 2 * pixel, planes[0], planes[1])
                   : hn::LoadInterleaved3(kFloats, m.in + 3 * pixel, planes[0], planes[1], planes[2]);
      DUNNOCK_UNROLL
      for (int i = 0; i < kPlanes; ++i) Whole().store(planes[i], m.out + i * m.out_pitch + pixel);
    }
  }
}

}  // namespace

void transpose_groups(const Rows& matrix, int shift, int64_t member_pitch) {
  transpose_tiles<kLanes>(matrix, shift, member_pitch);
}

void transpose(const Rows& matrix) {
  const Rows m = matrix;
  if (m.rows >= 4 && m.columns >= 4) return transpose_groups(m, 0, 0);
  if (m.rows > 1 && m.rows == m.out_pitch && m.columns >= kLanes)
    return m.rows == 2 ? transpose_planes<2, true>(m) : transpose_planes<3, true>(m);
  if (m.columns > 1 && m.columns == m.in_pitch && m.rows >= kLanes)
    return m.columns == 2 ? transpose_planes<2, false>(m) : transpose_planes<3, false>(m);
  // The longer side is the inner loop.
  const bool is_tall = m.rows > m.columns;
  for (int64_t i = 0; i < (is_tall ? m.columns : m.rows); ++i) {
    copy(is_tall ? Rows{m.in + i, m.in_pitch, m.out + i * m.out_pitch, 1, m.rows, 1}
                 : Rows{m.in + i * m.in_pitch, 1, m.out + i, m.out_pitch, m.columns, 1});
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
