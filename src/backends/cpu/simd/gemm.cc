// fp32 products on the GEMM core.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// Narrower vectors waste few lanes.
#if HWY_TARGET == HWY_AVX3

// A Part of up to half a vector. A whole one would often straddle two cache lines, whatever its mask.
class LowerPart {
 public:
  HWY_INLINE explicit LowerPart(int64_t count) : mask_(hn::FirstN(kHalf, count)) {}
  HWY_INLINE Vec load(const float* from) const {
    return hn::ZeroExtendVector(kFloats, hn::MaskedLoad(mask_, kHalf, from));
  }
  HWY_INLINE void store(Vec value, float* to) const { hn::BlendedStore(hn::LowerHalf(kHalf, value), mask_, kHalf, to); }

 private:
  static constexpr hn::Half<hn::ScalableTag<float>> kHalf = {};
  hn::Mask<hn::Half<hn::ScalableTag<float>>> mask_;
};

// Each column has two lanes, for the first and the second term of a step.
struct PairedProduct {
  struct Dot : FloatDot {
    template <int kRows, int kVectors>
    static HWY_INLINE void add_step(Vec (&sums)[kRows][kVectors], const float* const (&a)[kRows], int64_t k,
                                    const int32_t* b) {
      Vec weights[kVectors];
      DUNNOCK_UNROLL
      for (int vector = 0; vector < kVectors; ++vector)
        weights[vector] = in_register(Whole().load(reinterpret_cast<const float*>(b) + vector * kLanes));
      for_each_sum(sums, [&](Vec& sum, int row, int vector) DUNNOCK_INLINE_LAMBDA {
        double pair = 0;
        __builtin_memcpy(&pair, a[row] + k, sizeof(pair));
        sum = hn::MulAdd(hn::BitCast(kFloats, hn::Set(hn::ScalableTag<double>(), pair)), weights[vector], sum);
      });
    }
  };
  static constexpr bool kLaneWise = false;

  template <int kRows, int kVectors>
  HWY_INLINE void start(Vec (&sums)[kRows][kVectors], const GemmArgs& /*g*/, int64_t /*row*/) const {
    for_each_sum(sums, [](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = splat(0); });
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish(Vec (&sums)[kRows][kVectors], const GemmArgs& g, int64_t row) const {
    Vec totals[kRows][(kVectors + 1) / 2];
    for_each_sum(totals, [&](Vec& total, int i, int vector) DUNNOCK_INLINE_LAMBDA {
      const Vec low = sums[i][2 * vector];
      const Vec high = sums[i][smaller(2 * vector + 1, kVectors - 1)];
      total = hn::ConcatEven(kFloats, high, low) + hn::ConcatOdd(kFloats, high, low) +
              Whole().load(plain.bias + vector * kLanes);
    });
    if constexpr (kVectors % 2 == 0) {
      plain.finish(totals, g, row);
    } else {
      plain.store(totals, g, row, LowerPart(g.columns - kVectors / 2 * kLanes));
    }
  }

  FloatProduct<FloatDot> plain;
};

#endif

// With one row, the sums of one panel would wait for each other. Several panels are also several streams from memory.
constexpr int kRowPanels = 8 / kPanelVectors;

template <int kPanels = kRowPanels>
void multiply_row(const GemmArgs& g, int64_t first, int64_t count) {
  if constexpr (kPanels > 1) {
    if (count < kPanels) return multiply_row<kPanels - 1>(g, first, count);
  }
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  Finish finish = g.finish;
  finish.addend_pitch = kWidth;
  const int64_t column = first * kWidth;
  Vec sums[kPanels][kPanelVectors];
  for_each_sum(sums, [&](Vec& sum, int panel, int vector) DUNNOCK_INLINE_LAMBDA {
    sum = finish.bias != nullptr ? Whole().load(finish.bias + column + panel * kWidth + vector * kLanes) : splat(0);
  });
  const float* a = static_cast<const float*>(g.a) + (g.a_rows != nullptr ? g.a_rows[0] : 0);
  const float* b = static_cast<const float*>(g.b) + first * g.a_pitch;
  for (int64_t k = 0; k < g.depth; ++k, b += kWidth) {
    const Vec x = splat(a[g.a_offsets[k]]);
    for_each_sum(sums, [&](Vec& sum, int panel, int vector) DUNNOCK_INLINE_LAMBDA {
      sum = hn::MulAdd(x, Whole().load(b + panel * g.a_pitch + vector * kLanes), sum);
    });
  }
  finish_tile(sums, finish, finish.addend != nullptr ? finish.addend + column : nullptr,
              static_cast<float*>(g.c) + column, kWidth, Whole());
}

}  // namespace

void gemm(const GemmArgs& args) {
  FloatProduct<FloatDot>::run(args);
}

void row_gemm(const GemmArgs& args) {
  for (int64_t first = 0; first < args.rows;) {
    const int64_t left = args.rows - first;
    const int64_t count = left == kRowPanels + 1 ? kRowPanels / 2 + 1 : smaller(left, kRowPanels);
    multiply_row(args, first, count);
    first += count;
  }
}

void add_paired_products([[maybe_unused]] Simd& table) {
#if HWY_TARGET == HWY_AVX3
  table.paired_gemm = [](const GemmArgs& g) {
    const PairedProduct product = {FloatProduct<FloatDot>::of(g)};
    g.columns <= 8    ? multiply_at_width<PairedProduct, 1>(g, product)
    : g.columns <= 16 ? multiply_at_width<PairedProduct, 2>(g, product)
    : g.columns <= 24 ? multiply_at_width<PairedProduct, 3>(g, product)
                      : multiply_at_width<PairedProduct, 5>(g, product);
  };
#endif
}

double spin_multiply_adds(int64_t rounds) {
  constexpr int kChains = kRegisters - 4;
  static volatile float seed = 0.5f;
  Vec sums[kChains][1];
  for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = splat(seed); });
  const Vec factor = splat(seed);
  for (int64_t round = 0; round < rounds; ++round) {
    for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = hn::MulAdd(sum, factor, factor); });
  }
  for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { seed = hn::GetLane(sum) / 2; });
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
