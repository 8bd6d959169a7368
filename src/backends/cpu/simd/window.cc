// Depthwise convolution and pooling. A tile is a few neighbouring pixels of one vector of channels.
#include "backends/cpu/simd/finish.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// kSize and kStride are those of the window, or 0 for the general form. Each sum takes its taps in the same order in
// every form, so the bits do not depend on where tiles begin.
template <WindowOp kOp, int kSize, int kStride>
struct Form {
  // A known window loads each input once for all the outputs that it feeds.
  template <int kWidth, bool kAtEdge, class Access>
  static HWY_INLINE void add_row(Vec (&sums)[kWidth][1], const WindowArgs& w, const float* row, const float* weights,
                                 int64_t first, const Access& access) {
    const int64_t pitch = w.in_pitch;
    const auto is_inside = [width = w.in_width](int64_t x) DUNNOCK_INLINE_LAMBDA {
      return !kAtEdge || static_cast<uint64_t>(x) < static_cast<uint64_t>(width);
    };
    // Narrower vectors seldom leave a part.
    if constexpr (kSize > 0 && (Access::kIsWhole || kLanes == 16)) {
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
    if (kOp == WindowOp::sum && w.divisors != nullptr) {
      for_each_sum(sums, [&](Vec& sum, int i, int)
                             DUNNOCK_INLINE_LAMBDA { sum = sum / splat(w.divisors[x + i] * w.row_divisor); });
    }
    const float* addend = w.finish.addend != nullptr ? w.finish.addend + x * w.finish.addend_pitch + channel : nullptr;
    finish_tile(sums, w.finish, addend, w.out + x * w.out_pitch + channel, w.out_pitch, access);
  }

  template <int kWidth, bool kAtEdge>
  static HWY_NOINLINE void tiles(const WindowArgs& w, int64_t begin, int64_t end) {
    for (int64_t x = begin; x < end; x += kWidth) {
      for_each_vector(w.channels, [&](int64_t channel, auto access)
                                      DUNNOCK_INLINE_LAMBDA { tile<kWidth, kAtEdge>(w, x, channel, access); });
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
    const int64_t sevens = (8 - w.out_width % 8) % 8;
    const int64_t narrow = sevens * 7 <= w.out_width ? sevens * 7 : 0;
    int64_t x = (w.out_width - narrow) / 8 * 8;
    span<8>(w, 0, x);
    span<7>(w, x, x + narrow);
    x += narrow;
    for (; x + 3 <= w.out_width; x += 3) tiles<3, true>(w, x, x + 3);
    if (x < w.out_width) tiles<1, true>(w, x, w.out_width);
  }

  static HWY_INLINE Vec weight(const float* weights, int64_t tap) {
    return kOp == WindowOp::weighted_sum ? Whole().load(weights + tap * kLanes) : splat(0);
  }

  static HWY_INLINE Vec combine(Vec sum, Vec x, Vec factor) {
    if constexpr (kOp == WindowOp::max) return larger_of(sum, x);
    return kOp == WindowOp::sum ? sum + x : hn::MulAdd(x, factor, sum);
  }
};

}  // namespace

void window(const WindowArgs& args) {
  constexpr WindowOp kWeighted = WindowOp::weighted_sum;
  if (args.op == WindowOp::max) return Form<WindowOp::max, 0, 0>::run(args);
  if (args.op == WindowOp::sum) return Form<WindowOp::sum, 0, 0>::run(args);
  const auto is = [&](int size, int stride) {
    return args.size == size && args.stride == stride && args.dilation == 1;
  };
  if (is(3, 1)) return Form<kWeighted, 3, 1>::run(args);
  if (is(3, 2)) return Form<kWeighted, 3, 2>::run(args);
  if (is(5, 1)) return Form<kWeighted, 5, 1>::run(args);
  // On SSSE3 the rarer windows are not worth their code.
  if constexpr (HWY_TARGET != HWY_SSSE3) {
    if (is(1, 1)) return Form<kWeighted, 1, 1>::run(args);
    if (is(2, 1)) return Form<kWeighted, 2, 1>::run(args);
    if (is(5, 2)) return Form<kWeighted, 5, 2>::run(args);
    if (is(7, 1)) return Form<kWeighted, 7, 1>::run(args);
  }
  Form<kWeighted, 0, 0>::run(args);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
