// Softmax over rows. Each pass ends in a reduction that the next one waits for, so it takes several rows together.
#include "backends/cpu/simd/functions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Long rows are summed in blocks, so that a large term does not swallow all the small ones after it.
constexpr int64_t kBlock = 64 * kLanes;

// A row has the same bits whatever kRows is.
template <int kRows, bool kLogarithmic>
class SoftmaxRows {
 public:
  static void run(const Rows& m, const SoftmaxOptions& options, int64_t first) {
    SoftmaxRows rows(m, first);
    // Otherwise the scale can wait for the exponent.
    const bool stores_logits = options.mask.data != nullptr || !(options.scale > 0);
    stores_logits ? rows.store_logits(options, first) : rows.find_largest();
    rows.exponentiate(stores_logits ? 1 : options.scale);
    rows.normalize(options.zero_nan);
  }

 private:
  HWY_INLINE SoftmaxRows(const Rows& m, int64_t first) : columns_(m.columns) {
    each_row([&](int i) DUNNOCK_INLINE_LAMBDA {
      in_[i] = m.in + (first + i) * m.in_pitch;
      out_[i] = m.out + (first + i) * m.out_pitch;
      largest_[i] = splat(-kInfinity);
      totals_[i] = splat(0);
    });
  }

  template <class Visit>
  static HWY_INLINE void each_row(Visit visit) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) visit(i);
  }

  // Loads a vector of each row before it stores one: a part of a vector may overlap the next row.
  template <class Load, class Use>
  HWY_INLINE void each_vector(Load load, Use use) const {
    for_each_vector(columns_, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      Vec loaded[kRows];
      each_row([&](int i) DUNNOCK_INLINE_LAMBDA { loaded[i] = load(i, column, access); });
      each_row([&](int i) DUNNOCK_INLINE_LAMBDA { use(i, loaded[i], column, access); });
    });
  }

  HWY_INLINE auto input() const {
    return [this](int i, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA { return access.load(in_[i] + column); };
  }

  // A NaN need not win, since it spoils the sum anyway.
  template <class Access>
  HWY_INLINE void note_logit(int i, Vec logit, Access access) {
    largest_[i] = at_least(access.keep(logit, splat(-kInfinity)), largest_[i]);
  }

  HWY_INLINE void find_largest() {
    each_vector(input(), [&](int i, Vec x, int64_t, auto access) DUNNOCK_INLINE_LAMBDA { note_logit(i, x, access); });
  }

  HWY_INLINE void store_logits(const SoftmaxOptions& options, int64_t first) {
    static constexpr float kNoMask = 0;
    const Block mask = options.mask.data != nullptr ? options.mask : Block{&kNoMask, 0, true};
    const Vec scale = splat(options.scale);
    each_vector(input(), [&](int i, Vec x, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const float* added = static_cast<const float*>(mask.data) + (first + i) * mask.pitch;
      const Vec logit = x * scale + (mask.repeats ? splat(*added) : access.load(added + column));
      access.store(logit, out_[i] + column);
      note_logit(i, logit, access);
    });
    each_row([&](int i) DUNNOCK_INLINE_LAMBDA { in_[i] = out_[i]; });
  }

  // The logarithm's total leaves out the 1 of the largest entry, which keeps the precision of a result near 0.
  HWY_INLINE void exponentiate(float scale) {
    Vec ties[kRows];
    Vec earlier[kRows];
    each_row([&](int i) DUNNOCK_INLINE_LAMBDA {
      largest_[i] = hn::MaxOfLanes(kFloats, largest_[i]);
      earlier[i] = splat(0);
      ties[i] = hn::IfThenElseZero(hn::FirstN(kFloats, 1), splat(-1));
    });
    each_vector(input(), [&](int i, Vec x, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec shifted = x - largest_[i];
      const Vec power = access.keep(two_to_the(shifted * splat(scale * kLog2E)), splat(0));
      access.store(kLogarithmic ? shifted * splat(scale) : power, out_[i] + column);
      const Vec tie = kLogarithmic ? hn::IfThenElseZero(shifted == splat(0), power) : splat(0);
      ties[i] = ties[i] + tie;
      totals_[i] = totals_[i] + (kLogarithmic ? power - tie : power);
      if (column % kBlock != kBlock - kLanes) return;
      // What this sum rounds off starts the next block.
      const Vec sum = earlier[i] + totals_[i];
      totals_[i] = totals_[i] - (sum - earlier[i]);
      earlier[i] = sum;
    });
    each_row([&](int i) DUNNOCK_INLINE_LAMBDA {
      totals_[i] = hn::SumOfLanes(kFloats, earlier[i] + totals_[i]);
      if (kLogarithmic) totals_[i] = totals_[i] + hn::SumOfLanes(kFloats, ties[i]);
      in_[i] = out_[i];
    });
  }

  HWY_INLINE void normalize(bool zero_nan) {
    each_row([&](int i)
                 DUNNOCK_INLINE_LAMBDA { totals_[i] = kLogarithmic ? log1p_of(totals_[i]) : splat(1) / totals_[i]; });
    each_vector(input(), [&](int i, Vec x, int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      access.store(kLogarithmic ? x - totals_[i] : x * totals_[i], out_[i] + column);
    });
    each_row([&](int i) DUNNOCK_INLINE_LAMBDA {
      if (zero_nan && __builtin_isnan(hn::GetLane(totals_[i]))) __builtin_memset(out_[i], 0, columns_ * sizeof(float));
    });
  }

  int64_t columns_;
  const float* in_[kRows];
  float* out_[kRows];
  Vec largest_[kRows];
  Vec totals_[kRows];
};

template <bool kLogarithmic>
void softmax_of(const Rows& matrix, const SoftmaxOptions& options) {
  constexpr int kRows = kRegisters / 8;
  int64_t row = 0;
  for (; row + kRows <= matrix.rows; row += kRows) SoftmaxRows<kRows, kLogarithmic>::run(matrix, options, row);
  for (; row < matrix.rows; ++row) SoftmaxRows<1, kLogarithmic>::run(matrix, options, row);
}

}  // namespace

void softmax(const Rows& matrix, const SoftmaxOptions& options) {
  options.logarithmic ? softmax_of<true>(matrix, options) : softmax_of<false>(matrix, options);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
