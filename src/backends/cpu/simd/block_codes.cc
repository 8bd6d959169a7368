// Weights that are codes, with a scale and a zero point for each block of terms.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/integers.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

void expand_codes(const ExpandArgs& args) {
  const ExpandArgs e = args;
  for (int64_t column = 0; column < e.width; column += kLanes) {
    const Vec scale = Whole().load(e.scales + column);
    const Vec zero = Whole().load(e.zeros + column);
    float* out = e.out + column;
    const auto put = [&](Int codes) DUNNOCK_INLINE_LAMBDA {
      Whole().store((hn::ConvertTo(kFloats, codes) - zero) * scale, out);
      out += e.width;
    };
    const uint8_t* in = e.codes + column;
    for (int64_t row = 0; !e.has_nibbles && row < e.rows; ++row, in += e.width) put(load_widened(in, Whole()));
    for (int64_t row = 0; e.has_nibbles && row < e.rows; row += 2, in += e.width) {
      const Int pair = load_widened(in, Whole());
      put(pair & hn::Set(kInts, 15));
      put(hn::ShiftRight<4>(pair));
    }
  }
}

// Some terms of one block, for one vector of columns, before their scale.
template <bool kNibbles>
HWY_INLINE Vec sum_codes(const float* a, const uint8_t* codes, Vec zero, int64_t terms, int64_t width) {
  constexpr int kChains = 4;
  Vec sums[kChains] = {splat(0), splat(0), splat(0), splat(0)};
  const auto add_term = [&](int i) DUNNOCK_INLINE_LAMBDA {
    const Int bytes = load_widened(codes + (kNibbles ? i / 2 : i) * width, Whole());
    const Int code = !kNibbles ? bytes : i % 2 == 0 ? bytes & hn::Set(kInts, 15) : hn::ShiftRight<4>(bytes);
    sums[i] = hn::MulAdd(splat(a[i]), hn::ConvertTo(kFloats, code) - zero, sums[i]);
  };
  for (; terms >= kChains; terms -= kChains, a += kChains, codes += (kNibbles ? kChains / 2 : kChains) * width) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kChains; ++i) add_term(i);
  }
  DUNNOCK_UNROLL
  for (int i = 0; i < kChains - 1; ++i) {
    if (i < terms) add_term(i);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void coded_row(const GemmArgs& g, const CodedPanel& panel) {
  // So many terms of all columns stay in the first-level cache.
  constexpr int64_t kTerms = 128;
  constexpr int64_t kFetched = 256;
  const int64_t width = (g.columns + kLanes - 1) / kLanes * kLanes;
  float totals[kPanelVectors * kLanes];
  __builtin_memcpy(totals, g.finish.bias, width * sizeof(float));
  const float* scales = panel.parameters;
  const auto* fetched = reinterpret_cast<const uint8_t*>(scales);
  for (int64_t term = 0, end = panel.block; term < g.depth;) {
    const int64_t count = smaller(kTerms, smaller(end, g.depth) - term);
    const float* a = static_cast<const float*>(g.a) + term;
    const uint8_t* codes = panel.codes + (panel.has_nibbles ? term / 2 : term) * width;
    // The scales and the codes are fetched as the one stretch that they are.
    for (; fetched <= reinterpret_cast<const uint8_t*>(scales) + (codes - panel.codes); fetched += kFetched)
      fetch_weights<1, kFetched>(fetched);
    for (int64_t column = 0; column < width; column += kLanes) {
      const Vec zero = Whole().load(scales + width + column);
      const Vec sum = panel.has_nibbles ? sum_codes<true>(a, codes + column, zero, count, width)
                                        : sum_codes<false>(a, codes + column, zero, count, width);
      Whole().store(hn::MulAdd(sum, Whole().load(scales + column), Whole().load(totals + column)), totals + column);
    }
    term += count;
    if (term < end) continue;
    end += panel.block;
    scales += 2 * width;
  }
  for (int64_t column = 0; column < width; column += kLanes) {
    Vec total[1][1] = {{Whole().load(totals + column)}};
    finish_tile(total, g.finish, g.finish.addend != nullptr ? g.finish.addend + column : nullptr,
                static_cast<float*>(g.c) + column, 0, Part(smaller(g.columns - column, kLanes)));
  }
}

}  // namespace

void add_block_codes(Simd& table) {
  table.expand_codes = expand_codes;
  table.coded_row = coded_row;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
