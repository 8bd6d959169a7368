// The gradients of depthwise weights and of max pooling. `out` of their WindowArgs is dy, and is only read.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

HWY_INLINE bool is_within(int64_t x, int64_t width) {
  return static_cast<uint64_t>(x) < static_cast<uint64_t>(width);
}

// A few taps of a few rows, summed along the whole row of outputs.
template <int kRows, int kTaps>
void add_taps(const WindowArgs& args, int64_t first_row, int64_t first_tap, float* out, int64_t out_pitch) {
  const WindowArgs w = args;
  const int64_t step = w.dilation * w.in_pitch;
  for_each_vector(w.channels, [&](int64_t channel, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec sums[kRows][kTaps];
    for_each_sum(sums, [](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = splat(0); });
    const float* rows[kRows];
    DUNNOCK_UNROLL
    for (int i = 0; i < kRows; ++i) rows[i] = w.rows[first_row + i] + channel;
    const float* dy = w.out + channel;
    for (int64_t x = first_tap * w.dilation - w.pad, left = w.out_width; left > 0;
         --left, x += w.stride, dy += w.out_pitch) {
      const Vec factor = access.load(dy);
      int64_t offset = x * w.in_pitch;
      DUNNOCK_UNROLL
      for (int tap = 0; tap < kTaps; ++tap, offset += step) {
        if (!is_within(x + tap * w.dilation, w.in_width)) continue;
        DUNNOCK_UNROLL
        for (int i = 0; i < kRows; ++i) sums[i][tap] = hn::MulAdd(access.load(rows[i] + offset), factor, sums[i][tap]);
      }
    }
    for_each_sum(sums, [&](Vec& sum, int row, int tap) DUNNOCK_INLINE_LAMBDA {
      float* to = out + ((first_row + row) * w.size + first_tap + tap) * out_pitch + channel;
      access.store(access.load(to) + sum, to);
    });
  });
}

void window_weight_gradient(const WindowArgs& w, float* out, int64_t out_pitch) {
  using Add = void (*)(const WindowArgs&, int64_t, int64_t, float*, int64_t);
  static constexpr Add kForms[3][3] = {{add_taps<1, 1>, add_taps<1, 2>, add_taps<1, 3>},
                                       {add_taps<2, 1>, add_taps<2, 2>, add_taps<2, 3>},
                                       {add_taps<3, 1>, add_taps<3, 2>, add_taps<3, 3>}};
  for (int64_t row = 0; row < w.row_count; row += 3) {
    for (int64_t tap = 0; tap < w.size; tap += 3)
      kForms[smaller(w.row_count - row, 3) - 1][smaller(w.size - tap, 3) - 1](w, row, tap, out, out_pitch);
  }
}

// kSize is that of a square window that lies wholly inside, or 0 for the general form.
template <int kSize>
HWY_INLINE void pass_to_best(const WindowArgs& w, float* const* gradient_rows, const float* dy, int64_t first,
                             int64_t taps) {
  const int64_t step = w.dilation * w.in_pitch;
  for_each_vector(w.channels, [&](int64_t channel, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto for_each_tap = [&](auto visit) DUNNOCK_INLINE_LAMBDA {
      _Pragma("GCC unroll 3") for (int64_t row = 0; row < (kSize > 0 ? kSize : w.row_count); ++row) {
        _Pragma("GCC unroll 3") for (int64_t tap = 0; tap < (kSize > 0 ? kSize : taps); ++tap) {
          const int64_t at = first * w.in_pitch + tap * step + channel;
          visit(access.load(w.rows[row] + at), gradient_rows[row] + at);
        }
      }
    };
    Vec best = splat(-kInfinity);
    for_each_tap([&](Vec value, float*) DUNNOCK_INLINE_LAMBDA { best = at_least(value, best); });
    Vec unspent = access.load(dy + channel);
    for_each_tap([&](Vec value, float* to) DUNNOCK_INLINE_LAMBDA {
      access.store(access.load(to) + hn::IfThenZeroElse(value < best, unspent), to);
      unspent = hn::IfThenElseZero(value < best, unspent);
    });
  });
}

void max_pool_gradient(const WindowArgs& args, float* const* gradient_rows) {
  const WindowArgs w = args;
  for (int64_t x = 0; x < w.out_width; ++x) {
    int64_t first = x * w.stride - w.pad;
    int64_t taps = w.size;
    for (; first < 0; first += w.dilation) --taps;
    while (taps > 0 && first + (taps - 1) * w.dilation >= w.in_width) --taps;
    const float* dy = w.out + x * w.out_pitch;
    const int64_t size = taps == w.row_count ? taps : 0;
    size == 2   ? pass_to_best<2>(w, gradient_rows, dy, first, taps)
    : size == 3 ? pass_to_best<3>(w, gradient_rows, dy, first, taps)
                : pass_to_best<0>(w, gradient_rows, dy, first, taps);
  }
}

}  // namespace

void add_window_gradients(Simd& table) {
  table.window_weight_gradient = window_weight_gradient;
  table.max_pool_gradient = max_pool_gradient;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
