// Loops that go along an axis in order: the positions of the best entries, and running sums.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

void best_of_columns(const RowsOf<float, int64_t>& matrix, float sign) {
  const RowsOf<float, int64_t> m = matrix;
  for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec best = access.load(m.in + column) * splat(sign);
    Int where = hn::Zero(kInts);
    for (int64_t row = 1; row < m.rows; ++row) {
      const Vec x = access.load(m.in + row * m.in_pitch + column) * splat(sign);
      const auto beats = hn::AndNot(x <= best, best == best);
      best = hn::IfThenElse(beats, x, best);
      where = hn::IfThenElse(hn::RebindMask(kInts, beats), hn::Set(kInts, static_cast<int32_t>(row)), where);
    }
    int32_t found[kLanes];
    hn::StoreU(where, kInts, found);
    for (int64_t i = 0; i < access.count(); ++i) m.out[column + i] = found[i];
  });
}

// Short rows become columns. In a long one the best value is found first, and then its place.
void best_of_rows(const RowsOf<float, int64_t>& m, float sign) {
  constexpr int64_t kShort = 32;
  constexpr int64_t kBlock = 64;
  for (int64_t top = 0; m.columns <= kShort && top < m.rows; top += kBlock) {
    float columns[kShort * kBlock];
    const int64_t count = smaller(kBlock, m.rows - top);
    transpose({m.in + top * m.in_pitch, m.in_pitch, columns, kBlock, count, m.columns});
    best_of_columns({columns, kBlock, m.out + top, 0, m.columns, count}, sign);
  }
  for (int64_t row = 0; m.columns > kShort && row < m.rows; ++row) {
    const float* in = m.in + row * m.in_pitch;
    float best = 0;
    fold_rows(sign > 0 ? FoldOp::max : FoldOp::min, {in, 0, &best, 0, 1, m.columns}, 1);
    int64_t first = m.columns - 1;
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec x = access.load(in + column);
      const int64_t lane = hn::FindFirstTrue(kFloats, hn::Or(x == splat(best), hn::Not(x == x)));
      first = smaller(first, lane < 0 ? first : column + lane);
    });
    m.out[row] = first;
  }
}

// Integers in the order of the floats, with NaN as the largest and both zeros the same.
HWY_INLINE Int rank_of(Vec x) {
  const Int size = hn::BitCast(kInts, hn::Abs(x));
  const Int rank = hn::IfThenElse(hn::RebindMask(kInts, x < splat(0)), hn::Neg(size), size);
  return hn::IfThenElse(hn::RebindMask(kInts, x == x), rank, hn::Set(kInts, INT32_MAX));
}

// Each lane takes a row, and inserts its entries into a sorted list.
void top_of_rows(const RowsOf<float, int64_t>& m, int64_t count, bool descending) {
  float columns[kMaxTopLength * kLanes];
  for (int64_t top = 0; top < m.rows; top += kLanes) {
    const Part rows(smaller(kLanes, m.rows - top));
    transpose({m.in + top * m.in_pitch, m.in_pitch, columns, kLanes, rows.count(), m.columns});
    Int ranks[kMaxTopCount];
    Int places[kMaxTopCount];
    DUNNOCK_UNROLL
    for (int i = 0; i < kMaxTopCount; ++i) ranks[i] = places[i] = hn::Set(kInts, INT32_MIN);
    for (int32_t column = 0; column < m.columns; ++column) {
      const Int own = rank_of(rows.load(columns + column * kLanes));
      const Int wanted = descending ? own : hn::Neg(own);
      Int rank = wanted;
      Int place = hn::Set(kInts, column);
      DUNNOCK_UNROLL
      for (int i = 0; i < kMaxTopCount; ++i) {
        if (i == count) break;
        const auto moves = ranks[i] < wanted;
        const Int held[] = {ranks[i], places[i]};
        ranks[i] = hn::IfThenElse(moves, rank, held[0]);
        places[i] = hn::IfThenElse(moves, place, held[1]);
        rank = hn::IfThenElse(moves, held[0], rank);
        place = hn::IfThenElse(moves, held[1], place);
      }
    }
    int32_t found[kMaxTopCount][kLanes];
    DUNNOCK_UNROLL
    for (int i = 0; i < kMaxTopCount; ++i) hn::StoreU(places[i], kInts, found[i]);
    for (int64_t row = 0; row < rows.count(); ++row) {
      for (int64_t i = 0; i < count; ++i) m.out[(top + row) * m.out_pitch + i] = found[i][row];
    }
  }
}

void add_up_columns(const Rows& matrix) {
  constexpr hn::Half<decltype(kFloats)> kHalf;
  constexpr hn::ScalableTag<double> kDoubles;
  constexpr int64_t kStrip = 1024;
  constexpr int64_t kBand = 2;
  const Rows m = matrix;
  for (int64_t first = 0; first < m.columns; first += kStrip) {
    const int64_t columns = smaller(kStrip, m.columns - first);
    HWY_ALIGN double sums[kStrip];
    __builtin_memset(sums, 0, columns * sizeof(double));
    for (int64_t top = 0; top < m.rows; top += kBand) {
      const int64_t rows = smaller(kBand, m.rows - top);
      const float* in = m.in + top * m.in_pitch + first;
      float* out = m.out + top * m.out_pitch + first;
      int64_t i = 0;
      for (; i + kLanes <= columns; i += kLanes) {
        auto low = hn::Load(kDoubles, sums + i);
        auto high = hn::Load(kDoubles, sums + i + kLanes / 2);
        for (int64_t row = 0; row < rows; ++row) {
          low = low + hn::PromoteTo(kDoubles, hn::LoadU(kHalf, in + row * m.in_pitch + i));
          high = high + hn::PromoteTo(kDoubles, hn::LoadU(kHalf, in + row * m.in_pitch + i + kLanes / 2));
          Whole().store(hn::Combine(kFloats, hn::DemoteTo(kHalf, high), hn::DemoteTo(kHalf, low)),
                        out + row * m.out_pitch + i);
        }
        hn::Store(low, kDoubles, sums + i);
        hn::Store(high, kDoubles, sums + i + kLanes / 2);
      }
      for (; i < columns; ++i) {
        for (int64_t row = 0; row < rows; ++row)
          out[row * m.out_pitch + i] = static_cast<float>(sums[i] += in[row * m.in_pitch + i]);
      }
    }
  }
}

}  // namespace

void add_scans(Simd& table) {
  table.best_of_columns = best_of_columns;
  table.best_of_rows = best_of_rows;
  table.top_of_rows = top_of_rows;
  table.add_up_columns = add_up_columns;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
