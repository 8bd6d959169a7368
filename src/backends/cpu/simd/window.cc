// Depthwise convolution and pooling. A tile is a few neighbouring pixels of one vector of channels.
#include "backends/cpu/simd/finish.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// kSize and kStride are those of the window, or 0 for the general form. Each sum takes its taps in the same order in
// every form, so the bits do not depend on where tiles begin.
template <WindowOp kOp, int kSize, int kStride>
struct Form {
  // The others leave a last part of a vector to the general form. Narrower vectors seldom have one.
  static constexpr bool kTakesParts = kSize == 0 || (kLanes == 16 && (kSize == 3 || (kSize == 5 && kStride == 1)));

  // A known window loads each input once for all the outputs that it feeds.
  template <int kWidth, bool kAtEdge, class Access>
  static HWY_INLINE void add_row(Vec (&sums)[kWidth][1], const WindowArgs& w, const float* row, const float* weights,
                                 int64_t first, const Access& access) {
    const int64_t pitch = w.in_pitch;
    const auto is_inside = [width = w.in_width](int64_t x) DUNNOCK_INLINE_LAMBDA {
      return !kAtEdge || static_cast<uint64_t>(x) < static_cast<uint64_t>(width);
    };
    if constexpr (kSize > 0) {
      Vec taps[kSize];
      DUNNOCK_UNROLL
      for (int tap = 0; tap < kSize; ++tap) taps[tap] = in_register(weight(weights, tap));
      const float* pixel = row + first * pitch;
      int64_t x = first;
      DUNNOCK_UNROLL
      for (int column = 0; column < (kWidth - 1) * kStride + kSize; ++column, pixel += pitch) {
        pixel = opaque(pixel);
        x = kAtEdge ? opaque(x) : x;
        if (!is_inside(x++)) continue;
        const Vec value = in_register(access.load(pixel));
        DUNNOCK_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          const int tap = column - i * kStride;
          if (tap >= 0 && tap < kSize) sums[i][0] = combine(sums[i][0], value, taps[tap]);
        }
      }
    } else {
      for (int64_t tap = 0; tap < w.size; ++tap) {
        const Vec factor = weight(weights, tap);
        int64_t x = first + tap * w.dilation;
        const float* pixel = row + x * pitch;
        for_each_sum(sums, [&, stride = w.stride, step = w.stride * pitch](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA {
          if (is_inside(x)) sum = combine(sum, access.load(pixel), factor);
          x = kAtEdge ? opaque(x + stride) : x;
          pixel = opaque(pixel + step);
        });
      }
    }
  }

  template <int kWidth, bool kAtEdge, class Access>
  static HWY_INLINE void tile(const WindowArgs& w, int64_t x, int64_t channel, const Access& access) {
    const Vec start = kOp == WindowOp::weighted_sum ? Whole().load(w.finish.bias + channel)
                                                    : splat(kOp == WindowOp::max ? -kInfinity : 0);
    Vec sums[kWidth][1];
    for_each_sum(sums, [&](Vec& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = start; });
    const float* weights = kOp == WindowOp::weighted_sum ? w.weights + channel / kLanes * w.weight_pitch : nullptr;
    for (int64_t row = 0; row < w.row_count; ++row) {
      add_row<kWidth, kAtEdge>(sums, w, w.rows[row] + channel, weights, x * w.stride - w.pad, access);
      if constexpr (kOp == WindowOp::weighted_sum) weights += w.size * kLanes;
    }
    const int64_t count = kAtEdge && kWidth < 8 ? smaller(kWidth, w.out_width - x) : kWidth;
    if (kOp == WindowOp::sum && w.divisors != nullptr) {
      for_each_sum(sums, [&](Vec& sum, int i, int) DUNNOCK_INLINE_LAMBDA {
        sum = sum / splat(w.divisors[x + smaller(i, count - 1)] * w.row_divisor);
      });
    }
    const float* addend = w.finish.addend != nullptr ? w.finish.addend + x * w.finish.addend_pitch + channel : nullptr;
    finish_tile(sums, w.finish, addend, w.out + x * w.out_pitch + channel, w.out_pitch, access, count);
  }

  template <int kWidth, bool kAtEdge>
  static HWY_NOINLINE void tiles(const WindowArgs& w, int64_t begin, int64_t end) {
    for (int64_t x = begin; x < end; x += kWidth) {
      if constexpr (kTakesParts) {
        const int64_t first = kSize == 0 ? w.first_channel : 0;
        for_each_vector(w.channels - first, [&](int64_t channel, auto access) DUNNOCK_INLINE_LAMBDA {
          tile<kWidth, kAtEdge>(w, x, first + channel, access);
        });
      } else {
        for (int64_t channel = 0; channel < w.channels; channel += kLanes)
          tile<kWidth, kAtEdge>(w, x, channel, Whole());
      }
    }
  }

  // Covers [begin, end), whose length is a multiple of kWidth.
  template <int kWidth>
  static void span(const WindowArgs& w, int64_t begin, int64_t end) {
    int64_t inner_begin = begin;
    int64_t inner_end = end;
    while (inner_begin < end && inner_begin * w.stride < w.pad) inner_begin += kWidth;
    while (inner_end > inner_begin && (inner_end - 1) * w.stride + (w.size - 1) * w.dilation - w.pad >= w.in_width)
      inner_end -= kWidth;
    if (inner_begin > begin) tiles<kWidth, true>(w, begin, inner_begin);
    if (inner_end > inner_begin) tiles<kWidth, false>(w, inner_begin, inner_end);
    if (end > inner_end) tiles<kWidth, true>(w, inner_end, end);
  }

  // Tiles of 8 and 7 cover most widths exactly, and eight sums in flight hide the latency of a multiply-add.
  static void run(const WindowArgs& w) {
    if constexpr (!kTakesParts) {
      if (w.channels % kLanes != 0) {
        WindowArgs part = w;
        part.channels = w.channels / kLanes * kLanes;
        if (part.channels > 0) run(part);
        part.first_channel = part.channels;
        part.channels = w.channels;
        return Form<kOp, 0, 0>::run(part);
      }
    }
    const int64_t sevens = (8 - w.out_width % 8) % 8;
    const int64_t narrow = kOp != WindowOp::sum && sevens * 7 <= w.out_width ? sevens * 7 : 0;
    int64_t x = (w.out_width - narrow) / 8 * 8;
    span<8>(w, 0, x);
    if constexpr (kOp != WindowOp::sum) span<7>(w, x, x + narrow);
    x += narrow;
    const int64_t rest = w.out_width - x;
    if (rest > 0) (rest > 3 ? tiles<7, true> : rest > 1 ? tiles<3, true> : tiles<1, true>)(w, x, w.out_width);
  }

  static HWY_INLINE Vec weight(const float* weights, int64_t tap) {
    return kOp == WindowOp::weighted_sum ? Whole().load(weights + tap * kLanes) : splat(0);
  }

  static HWY_INLINE Vec combine(Vec sum, Vec x, Vec factor) {
    if constexpr (kOp == WindowOp::max) return larger_of(sum, x);
    return kOp == WindowOp::sum ? sum + x : hn::MulAdd(x, factor, sum);
  }
};

using FormFunction = void (*)(const WindowArgs&);

FormFunction general_form(WindowOp op) {
  using enum WindowOp;
  return op == max ? Form<max, 0, 0>::run : op == sum ? Form<sum, 0, 0>::run : Form<weighted_sum, 0, 0>::run;
}

// Null if there is none.
FormFunction known_form(const WindowArgs& w) {
  using enum WindowOp;
  const auto is = [&](WindowOp op, int size, int stride) {
    return w.op == op && w.size == size && w.stride == stride && w.dilation == 1;
  };
  if (is(weighted_sum, 3, 1)) return Form<weighted_sum, 3, 1>::run;
  if (is(weighted_sum, 3, 2)) return Form<weighted_sum, 3, 2>::run;
  if (is(weighted_sum, 5, 1)) return Form<weighted_sum, 5, 1>::run;
  // On SSSE3 the rarer windows are not worth their code.
  if constexpr (HWY_TARGET != HWY_SSSE3) {
    if (is(max, 3, 1)) return Form<max, 3, 1>::run;
    if (is(weighted_sum, 1, 1)) return Form<weighted_sum, 1, 1>::run;
    if (is(weighted_sum, 2, 1)) return Form<weighted_sum, 2, 1>::run;
    if (is(weighted_sum, 5, 2)) return Form<weighted_sum, 5, 2>::run;
    if (is(weighted_sum, 7, 1)) return Form<weighted_sum, 7, 1>::run;
  }
  return nullptr;
}

}  // namespace

void window(const WindowArgs& args) {
  const FormFunction known = known_form(args);
  (known != nullptr ? known : general_form(args.op))(args);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
