// Products with so few columns that the GEMM core would leave most lanes empty.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

constexpr int kRows = 8;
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

}  // namespace

void dots(const GemmArgs& g, int64_t run) {
  const Finish finish = g.finish;
  for (int64_t top = 0; top < g.rows; top += kRows) {
    const int64_t count = smaller(kRows, g.rows - top);
    const float* a[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const int64_t row = top + smaller(i, count - 1);
      a[i] = opaque(g.a + (g.a_rows != nullptr ? g.a_rows[row] : row * g.a_pitch));
    }
    for (int64_t column = 0; column < g.columns; ++column) {
      Vec sums[kRows];
      DUNNOCK_UNROLL
      for (Vec& sum : sums) sum = splat(0);
      for (int64_t k = 0; k < g.depth; k += run) {
        const int64_t start = g.a_offsets != nullptr ? g.a_offsets[k] : k;
        for_each_vector(run, [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA {
          const Vec weights = in_register(access.load(g.b + column * g.depth + k + at));
          const int64_t offset = opaque(start + at);
          DUNNOCK_UNROLL
          for (int i = 0; i < kRows; ++i) sums[i] = hn::MulAdd(access.load(a[i] + offset), weights, sums[i]);
        });
      }
      float totals[kRows];
      DUNNOCK_UNROLL
      for (int i = 0; i < kRows; i += 4)
        hn::StoreU(sum_each(sums + i) + hn::Set(kQuad, finish.bias[column]), kQuad, totals + i);
      for (int64_t i = 0; i < count; ++i) {
        float total = totals[i];
        if (finish.addend != nullptr) total += finish.addend[(top + i) * finish.addend_pitch + column];
        total = finish.low > total ? finish.low : total;
        g.c[(top + i) * g.c_pitch + column] = finish.high < total ? finish.high : total;
      }
    }
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
