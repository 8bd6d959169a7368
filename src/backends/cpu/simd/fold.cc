// Reductions, and the row normalisations that are built on them.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Independent partial results, to hide the latency of each step.
constexpr int kChains = 4;

template <FoldOp kOp>
HWY_INLINE Vec neutral() {
  return splat(kOp == FoldOp::sum ? 0 : kOp == FoldOp::max ? -kInfinity : kInfinity);
}

template <FoldOp kOp>
HWY_INLINE Vec combine(Vec a, Vec b) {
  return kOp == FoldOp::sum ? a + b : kOp == FoldOp::max ? larger_of(a, b) : smaller_of(a, b);
}

// Folds value(column, access) over a row. Every lane of the result holds it.
template <FoldOp kOp, class Compute>
HWY_INLINE Vec fold_row(int64_t columns, Compute value) {
  Vec parts[kChains] = {neutral<kOp>(), neutral<kOp>(), neutral<kOp>(), neutral<kOp>()};
  int64_t done = 0;
  for (; done + kChains * kLanes <= columns; done += kChains * kLanes) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kChains; ++i) parts[i] = combine<kOp>(parts[i], value(done + i * kLanes, Whole()));
  }
  Vec total = combine<kOp>(combine<kOp>(parts[0], parts[1]), combine<kOp>(parts[2], parts[3]));
  for_each_vector(columns - done, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    total = combine<kOp>(total, access.keep(value(done + column, access), neutral<kOp>()));
  });
  if constexpr (kOp == FoldOp::sum) return hn::SumOfLanes(kFloats, total);
  if (!hn::AllTrue(kFloats, total == total)) return splat(__builtin_nanf(""));
  return kOp == FoldOp::max ? hn::MaxOfLanes(kFloats, total) : hn::MinOfLanes(kFloats, total);
}

template <bool kSquares>
HWY_INLINE Vec term(Vec x) {
  return kSquares ? x * x : x;
}

template <FoldOp kOp, bool kSquares = false>
void fold_each_row(const Rows& m, float divisor) {
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* in = m.in + row * m.in_pitch;
    const auto read = [&](int64_t column, auto access)
                          DUNNOCK_INLINE_LAMBDA { return term<kSquares>(access.load(in + column)); };
    m.out[row * m.out_pitch] = hn::GetLane(fold_row<kOp>(m.columns, read)) / divisor;
  }
}

template <FoldOp kOp, bool kSquares = false>
void fold_each_column(const Rows& m, float divisor) {
  for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec parts[kChains] = {neutral<kOp>(), neutral<kOp>(), neutral<kOp>(), neutral<kOp>()};
    const float* in = m.in + column;
    int64_t row = 0;
    for (; row + kChains <= m.rows; row += kChains) {
      DUNNOCK_UNROLL
      for (int i = 0; i < kChains; ++i)
        parts[i] = combine<kOp>(parts[i], term<kSquares>(access.load(in + (row + i) * m.in_pitch)));
    }
    for (; row < m.rows; ++row) parts[0] = combine<kOp>(parts[0], term<kSquares>(access.load(in + row * m.in_pitch)));
    const Vec total = combine<kOp>(combine<kOp>(parts[0], parts[1]), combine<kOp>(parts[2], parts[3]));
    access.store(total / splat(divisor), m.out + column);
  });
}

// Each pass over a row ends in a reduction that the next one waits for, so a pass takes several rows in turn.
constexpr int64_t kRowsPerPass = 8;

void normalize_rows(const Rows& m, const NormOptions& options, int64_t first, int64_t count) {
  const int64_t columns = m.columns;
  const NormOptions o = options;
  const Vec length = splat(static_cast<float>(columns));
  Vec means[kRowsPerPass];
  Vec factors[kRowsPerPass];
  for (int64_t i = 0; i < count; ++i) {
    const float* in = m.in + (first + i) * m.in_pitch;
    const auto read = [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA { return access.load(in + column); };
    means[i] = o.centered ? fold_row<FoldOp::sum>(columns, read) / length : splat(0);
  }
  for (int64_t i = 0; i < count; ++i) {
    const float* in = m.in + (first + i) * m.in_pitch;
    const Vec squares =
        fold_row<FoldOp::sum>(columns, [&, mean = means[i]](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
          const Vec deviation = access.load(in + column) - mean;
          return deviation * deviation;
        });
    factors[i] = splat(1) / hn::Sqrt(squares / length + splat(o.epsilon));
  }
  for (int64_t i = 0; i < count; ++i) {
    const float* in = m.in + (first + i) * m.in_pitch;
    float* out = m.out + (first + i) * m.out_pitch;
    for_each_vector(columns,
                    [&, mean = means[i], factor = factors[i]](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
                      Vec y = (access.load(in + column) - mean) * factor;
                      if (o.scale != nullptr) y = y * access.load(o.scale + column);
                      if (o.bias != nullptr) y = y + access.load(o.bias + column);
                      access.store(y, out + column);
                    });
  }
}

}  // namespace

void fold_rows(FoldOp op, const Rows& matrix, float divisor) {
  using enum FoldOp;
  if (op == squares) return fold_each_row<sum, true>(matrix, divisor);
  (op == sum ? fold_each_row<sum> : op == max ? fold_each_row<max> : fold_each_row<min>)(matrix, divisor);
}

void fold_columns(FoldOp op, const Rows& matrix, float divisor) {
  using enum FoldOp;
  if (op == squares) return fold_each_column<sum, true>(matrix, divisor);
  (op == sum ? fold_each_column<sum> : op == max ? fold_each_column<max> : fold_each_column<min>)(matrix, divisor);
}

void softmax_gradient(const Rows& matrix, float scale) {
  const Rows m = matrix;
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* y = m.in + row * m.in_pitch;
    float* dy = m.out + row * m.out_pitch;
    const Vec mean = fold_row<FoldOp::sum>(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      return access.load(y + column) * access.load(dy + column);
    });
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      access.store(access.load(y + column) * splat(scale) * (access.load(dy + column) - mean), dy + column);
    });
  }
}

void normalize_gradient(const Rows& matrix, const float* x, const NormOptions& options) {
  const NormOptions o = options;
  const Vec share = splat(1 / static_cast<float>(matrix.columns));
  for (Rows m = matrix; m.rows > 0; --m.rows, m.in += m.in_pitch, x += m.in_pitch, m.out += m.out_pitch) {
    const auto mean_of = [&](auto value)
                             DUNNOCK_INLINE_LAMBDA { return fold_row<FoldOp::sum>(m.columns, value) * share; };
    const auto dy = [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      return o.scale != nullptr ? access.load(m.in + column) * access.load(o.scale + column)
                                : access.load(m.in + column);
    };
    const Vec mean =
        o.centered ? mean_of([&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA { return access.load(x + column); })
                   : splat(0);
    const Vec mean_dy = o.centered ? mean_of(dy) : splat(0);
    const auto deviation = [&](int64_t column, auto access)
                               DUNNOCK_INLINE_LAMBDA { return access.load(x + column) - mean; };
    const Vec variance = splat(o.epsilon) + mean_of([&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
                           return deviation(column, access) * deviation(column, access);
                         });
    const Vec slope = mean_of([&](int64_t column, auto access)
                                  DUNNOCK_INLINE_LAMBDA { return dy(column, access) * deviation(column, access); }) /
                      variance;
    const Vec factor = splat(1) / hn::Sqrt(variance);
    for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      access.store(hn::NegMulAdd(deviation(column, access), slope, dy(column, access) - mean_dy) * factor,
                   m.out + column);
    });
  }
}

void normalize(const Rows& matrix, const NormOptions& options) {
  for (int64_t row = 0; row < matrix.rows; row += kRowsPerPass) {
    normalize_rows(matrix, options, row, smaller(kRowsPerPass, matrix.rows - row));
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
