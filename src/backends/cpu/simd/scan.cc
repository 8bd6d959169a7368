// Loops that go along an axis in order: the position of the best entry, and running sums.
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

// The best value is found first, and then its place.
void best_of_rows(const RowsOf<float, int64_t>& m, float sign) {
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* in = m.in + row * m.in_pitch;
    float best = 0;
    fold_rows(sign > 0 ? FoldOp::max : FoldOp::min, {in, 0, &best, 0, 1, m.columns}, 1);
    int64_t first = m.columns - 1;
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec x = access.load(in + column);
      const int64_t lane = hn::FindFirstTrue(kFloats, hn::Or(x == splat(best), hn::Not(x == x)));
      first = smaller(first, lane < 0 ? first : column + lane);
    });
    m.out[row * m.out_pitch] = first;
  }
}

void add_up_columns(const Rows& matrix) {
  constexpr hn::Half<decltype(kFloats)> kHalf;
  constexpr hn::ScalableTag<double> kDoubles;
  const Rows m = matrix;
  for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    auto low = hn::Zero(kDoubles);
    auto high = low;
    for (int64_t row = 0; row < m.rows; ++row) {
      const Vec x = access.load(m.in + row * m.in_pitch + column);
      low = low + hn::PromoteTo(kDoubles, hn::LowerHalf(kHalf, x));
      high = high + hn::PromoteTo(kDoubles, hn::UpperHalf(kHalf, x));
      access.store(hn::Combine(kFloats, hn::DemoteTo(kHalf, high), hn::DemoteTo(kHalf, low)),
                   m.out + row * m.out_pitch + column);
    }
  });
}

}  // namespace

void add_scans(Simd& table) {
  table.best_of_columns = best_of_columns;
  table.best_of_rows = best_of_rows;
  table.add_up_columns = add_up_columns;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
