// The data transforms of Winograd convolution. F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) does so at 0,
// a, -a, b, -b and infinity, with a = sqrt(1/2) and b = sqrt(2), which rounds far better than the points 1 and 2.
#include "backends/cpu/simd/winograd.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

constexpr float kA = 0.70710678118654752f;
constexpr float kB = 1.41421356237309505f;

HWY_INLINE Vec plus(Vec x, float factor, Vec y) {
  return hn::MulAdd(splat(factor), y, x);
}

HWY_INLINE Vec minus(Vec x, float factor, Vec y) {
  return hn::NegMulAdd(splat(factor), y, x);
}

HWY_INLINE void to_points(Vec (&d)[4]) {
  to_four_points(d);
}

HWY_INLINE void to_points(Vec (&d)[6]) {
  const Vec even_a = minus(d[4], 2, d[2]);
  const Vec odd_a = minus(d[3], 2, d[1]);
  const Vec even_b = minus(d[4], 0.5f, d[2]);
  const Vec odd_b = minus(d[3], 0.5f, d[1]);
  d[0] = minus(d[0] + d[4], 2.5f, d[2]);
  d[5] = minus(d[1] + d[5], 2.5f, d[3]);
  d[1] = plus(even_a, kA, odd_a);
  d[2] = minus(even_a, kA, odd_a);
  d[3] = plus(even_b, kB, odd_b);
  d[4] = minus(even_b, kB, odd_b);
}

HWY_INLINE void to_pixels(Vec (&m)[4]) {
  to_two_pixels(m);
}

HWY_INLINE void to_pixels(Vec (&m)[6]) {
  const Vec even_a = m[1] + m[2];
  const Vec odd_a = m[1] - m[2];
  const Vec even_b = m[3] + m[4];
  const Vec odd_b = m[3] - m[4];
  m[0] = m[0] + even_a + even_b;
  m[1] = plus(odd_a * splat(kA), kB, odd_b);
  m[2] = plus(even_b + even_b, 0.5f, even_a);
  m[3] = plus(plus(m[5], kA / 2, odd_a), 2 * kB, odd_b);
}

// The adjoints of those two. They read only the first entries.
HWY_INLINE void from_pixels(Vec (&d)[4]) {
  d[3] = d[1];
  d[2] = d[0] - d[3];
  d[1] = d[0] + d[3];
}

HWY_INLINE void from_pixels(Vec (&d)[6]) {
  const Vec even_a = plus(d[0], 0.5f, d[2]);
  const Vec odd_a = plus(d[1], 0.5f, d[3]);
  const Vec even_b = plus(d[0], 2, d[2]);
  const Vec odd_b = plus(d[1], 2, d[3]);
  d[5] = d[3];
  d[1] = plus(even_a, kA, odd_a);
  d[2] = minus(even_a, kA, odd_a);
  d[3] = plus(even_b, kB, odd_b);
  d[4] = minus(even_b, kB, odd_b);
}

// From a whole tile of the input, or from the smaller one of dy.
template <int kSide, int kGiven>
void transform_input(const WinogradInputArgs& t) {
  const int64_t pitch = t.point_pitch;
  const int64_t ahead = t.ahead;
  for_each_part(t.channels, [&](int64_t channel, auto access) DUNNOCK_INLINE_LAMBDA {
    float* to = t.points + channel;
    transform_tile<kSide, kGiven, kSide>(
        [&](int pixel) DUNNOCK_INLINE_LAMBDA {
          const float* from = t.pixels[pixel] + channel;
          // The first rows and columns are those of other tiles too.
          if (kGiven == kSide && pixel % kSide >= 2 && pixel / kSide >= 2) __builtin_prefetch(from + ahead, 0, 2);
          return access.load(from);
        },
        [](auto& line) DUNNOCK_INLINE_LAMBDA { kGiven == kSide ? to_points(line) : from_pixels(line); },
        [&](int point, Vec value) DUNNOCK_INLINE_LAMBDA { Whole().store(value, to + point * pitch); });
  });
}

template <int kSide, int kGiven, int kKept>
void transform_filters(const WinogradFilterArgs& args) {
  const WinogradFilterArgs t = args;
  const auto transform = [&](Vec(&line)[kSide]) DUNNOCK_INLINE_LAMBDA {
    Vec sums[kKept][1];
    for_each_sum(sums, [&](Vec& sum, int to, int) DUNNOCK_INLINE_LAMBDA {
      sum = splat(0);
      DUNNOCK_UNROLL
      for (int from = 0; from < kGiven; ++from)
        sum = plus(sum, t.matrix[kGiven == 3 ? 3 * to + from : 3 * from + to], line[from]);
    });
    for_each_sum(sums, [&](Vec& sum, int to, int) DUNNOCK_INLINE_LAMBDA { line[to] = sum; });
  };
  for_each_part(t.planes.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
    transform_tile<kSide, kGiven, kKept>(
        [&](int plane) DUNNOCK_INLINE_LAMBDA { return access.load(t.planes.in + plane * t.planes.in_pitch + column); },
        transform,
        [&](int plane, Vec value) DUNNOCK_INLINE_LAMBDA {
          float* to = t.planes.out + plane * t.planes.out_pitch + column;
          access.store(kGiven != 3 && t.adds ? access.load(to) + value : value, to);
        });
  });
}

template <int kSide, bool kAdds>
bool transform_output(const WinogradOutputArgs& t) {
  constexpr int kTile = kSide - 2;
  const int64_t pitch = t.point_pitch;
  const Vec low = splat(t.finish.low);
  const Vec high = splat(t.finish.high);
  Vec poison = splat(0);
  for_each_part(t.channels, [&](int64_t channel, auto access) DUNNOCK_INLINE_LAMBDA {
    const float* from = t.points + channel;
    const Vec bias = Whole().load(t.finish.bias + channel);
    const auto emit = [&](int pixel, Vec sum) DUNNOCK_INLINE_LAMBDA {
      // Between them, the four corners depend on every input of the tile.
      const bool is_corner = pixel % kTile % (kTile - 1) == 0 && pixel / kTile % (kTile - 1) == 0;
      if (is_corner) poison = poison + (sum - sum);
      sum = sum + bias;
      if constexpr (kAdds) sum = sum + access.load(t.addends[pixel] + channel);
      access.store(at_most(high, at_least(low, sum)), t.pixels[pixel] + channel);
    };
    transform_tile<kSide, kSide, kTile>([&](int point)
                                            DUNNOCK_INLINE_LAMBDA { return access.load(from + point * pitch); },
                                        [](auto& line) DUNNOCK_INLINE_LAMBDA { to_pixels(line); }, emit);
  });
  return hn::AllTrue(kFloats, poison == poison);
}

}  // namespace

void winograd_input(const WinogradInputArgs& args) {
  args.tile == 4 ? transform_input<6, 6>(args) : transform_input<4, 4>(args);
}

void winograd_gradient(const WinogradInputArgs& args) {
  args.tile == 4 ? transform_input<6, 4>(args) : transform_input<4, 2>(args);
}

void winograd_filters(const WinogradFilterArgs& args) {
  if (args.backwards) return args.tile == 4 ? transform_filters<6, 6, 3>(args) : transform_filters<4, 4, 3>(args);
  args.tile == 4 ? transform_filters<6, 3, 6>(args) : transform_filters<4, 3, 4>(args);
}

bool winograd_output(const WinogradOutputArgs& args) {
  if (args.finish.addend != nullptr)
    return args.tile == 4 ? transform_output<6, true>(args) : transform_output<4, true>(args);
  return args.tile == 4 ? transform_output<6, false>(args) : transform_output<4, false>(args);
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
