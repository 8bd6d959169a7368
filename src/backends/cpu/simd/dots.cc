// Products with so few columns that the GEMM core would leave most lanes empty.
#include "backends/cpu/simd/finish.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

constexpr int kRows = kRegisters / 4;
constexpr hn::FixedTag<float, 4> kQuad;
using Quad = hn::Vec<hn::FixedTag<float, 4>>;

template <class D>
HWY_INLINE Quad add_blocks(D /*tag*/, hn::Vec<D> value) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return value;
  } else {
    const hn::Half<D> half;
    return add_blocks(half, hn::LowerHalf(half, value) + hn::UpperHalf(half, value));
  }
}

// Lane i is the sum of the lanes of vectors[i].
HWY_INLINE Quad sum_each(const Vec* vectors) {
  const auto pair = [](Vec a, Vec b) DUNNOCK_INLINE_LAMBDA {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  return add_blocks(kFloats, pair(pair(vectors[0], vectors[2]), pair(vectors[1], vectors[3])));
}

// Columns [first, first + kColumns) of the first `count` rows at `a`, which are rows `top` and on.
template <int kColumns>
HWY_INLINE void tile(const GemmArgs& g, int64_t run, const float* const (&a)[kRows], int64_t top, int64_t count,
                     int64_t first) {
  Vec sums[kColumns][kRows];
  for_each_sum(sums, [](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = splat(0); });
  for (int64_t k = 0; k < g.depth; k += run) {
    const int64_t start = g.a_offsets != nullptr ? g.a_offsets[k] : k;
    for_each_vector(run, [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA {
      Vec weights[kColumns];
      DUNNOCK_UNROLL
      for (int j = 0; j < kColumns; ++j)
        weights[j] = in_register(access.load(static_cast<const float*>(g.b) + (first + j) * g.depth + k + at));
      const int64_t offset = opaque(start + at);
      DUNNOCK_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Vec x = kColumns > 1 ? in_register(access.load(a[i] + offset)) : access.load(a[i] + offset);
        DUNNOCK_UNROLL
        for (int j = 0; j < kColumns; ++j) sums[j][i] = hn::MulAdd(x, weights[j], sums[j][i]);
      }
    });
  }
  float totals[kColumns][kRows];
  const Finish finish = g.finish;
  for_each_sum(sums, [&](Vec& sum, int j, int i) DUNNOCK_INLINE_LAMBDA {
    if (i % 4 == 0)
      hn::StoreU(sum_each(&sum) + hn::Set(kQuad, finish.bias != nullptr ? finish.bias[first + j] : 0), kQuad,
                 &totals[j][i]);
  });
  for (int64_t i = 0; i < count; ++i) {
    for (int j = 0; j < kColumns; ++j) {
      float total = totals[j][i];
      if (finish.addend != nullptr) total += finish.addend[(top + i) * finish.addend_pitch + first + j];
      total = finish.low > total ? finish.low : total;
      static_cast<float*>(g.c)[(top + i) * g.c_pitch + first + j] = finish.high < total ? finish.high : total;
    }
  }
}

}  // namespace

void dots(const GemmArgs& g, int64_t run) {
  for (int64_t top = 0; top < g.rows; top += kRows) {
    const int64_t count = smaller(kRows, g.rows - top);
    const float* a[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t row = top + smaller(i, count - 1);
      a[i] = opaque(static_cast<const float*>(g.a) + (g.a_rows != nullptr ? g.a_rows[row] : row * g.a_pitch));
    }
    int64_t column = 0;
    for (; column + 2 <= g.columns; column += 2) tile<2>(g, run, a, top, count, column);
    if (column < g.columns) tile<1>(g, run, a, top, count, column);
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
