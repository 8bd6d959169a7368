// The data transforms of Winograd's algorithm along one axis. It interpolates at 0, then at 1, 2 and 1/2, each
// followed by its negative, and at infinity. See winograd.cc for the principle.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

constexpr float kSizes[] = {1, 2, 0.5f};
// Of the squares of all three. Their product is 1, and the products of two of them add up to this as well.
constexpr float kSquareSum = 5.25f;

void lines_to_points(const LineInputArgs& args) {
  const LineInputArgs t = args;
  for (int64_t pixel = 0; pixel < t.pixels.rows; ++pixel) {
    for_each_part(t.pixels.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      Vec d[kLinePoints];
      const int64_t from = pixel * t.pixels.in_pitch + column;
      DUNNOCK_UNROLL
      for (int i = 0; i < kLinePoints; ++i) d[i] = t.lines[i] != nullptr ? access.load(t.lines[i] + from) : splat(0);
      float* to = t.pixels.out + pixel * t.pixels.out_pitch + column;
      const auto emit = [&](Vec value) DUNNOCK_INLINE_LAMBDA {
        access.store(value, to);
        to = opaque(to + t.point_pitch);
      };
      emit(hn::MulAdd(d[2] - d[4], splat(kSquareSum), d[6] - d[0]));
      DUNNOCK_UNROLL
      for (const float size : kSizes) {
        const auto part = [&](int first) DUNNOCK_INLINE_LAMBDA {
          const Vec high = hn::NegMulAdd(d[first + 2], splat(kSquareSum - size * size), d[first + 4]);
          return hn::MulAdd(d[first], splat(1 / (size * size)), high);
        };
        emit(hn::MulAdd(part(1), splat(size), part(2)));
        emit(hn::NegMulAdd(part(1), splat(size), part(2)));
      }
      emit(hn::MulAdd(d[3] - d[5], splat(kSquareSum), d[7] - d[1]));
    });
  }
}

bool points_to_lines(const LineOutputArgs& args) {
  const LineOutputArgs t = args;
  Vec poison = splat(0);
  for (int64_t pixel = 0; pixel < t.pixels.rows; ++pixel) {
    for_each_part(t.pixels.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      Vec m[kLinePoints];
      const float* from = t.pixels.in + pixel * t.pixels.in_pitch + column;
      DUNNOCK_UNROLL
      for (int i = 0; i < kLinePoints; ++i, from = opaque(from + t.point_pitch)) m[i] = access.load(from);
      const Vec parts[2][3] = {{m[1] + m[2], m[3] + m[4], m[5] + m[6]}, {m[1] - m[2], m[3] - m[4], m[5] - m[6]}};
      const Vec bias = Whole().load(t.finish.bias + column);
      DUNNOCK_UNROLL
      for (int i = 0; i < kLinePoints - 1; ++i) {
        if (i == t.count) break;
        const auto power = static_cast<float>(1 << i);
        Vec sum =
            hn::MulAdd(parts[i % 2][1], splat(power), hn::MulAdd(parts[i % 2][2], splat(1 / power), parts[i % 2][0]));
        if (i == 0) sum = sum + m[0];
        if (i == 0) poison = poison + ((sum + m[7]) - (sum + m[7]));
        if (i == t.tile - 1) sum = sum + m[7];
        sum = sum + bias;
        if (t.finish.addend != nullptr) sum = sum + access.load(t.addends[i] + pixel * t.finish.addend_pitch + column);
        access.store(clamped(sum, t.finish.low, t.finish.high), t.lines[i] + pixel * t.pixels.out_pitch + column);
      }
    });
  }
  return hn::AllTrue(kFloats, poison == poison);
}

}  // namespace

void add_row_winograd(Simd& table) {
  table.lines_to_points = lines_to_points;
  table.points_to_lines = points_to_lines;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
