// For x86 sets with no dot instruction, whose integer layers multiply 16-bit values: the lines of a depthwise
// convolution, and an exact form of Winograd's algorithm. Its F(4, 3) interpolates at 0, 1, -1, 2, -2 and infinity.
#include "backends/cpu/simd/core.h"
#include "backends/cpu/simd/integers.h"
#include "backends/cpu/simd/winograd.h"

namespace dunnock::cpu::DUNNOCK_ISA {

#ifdef DUNNOCK_WIDENS_BYTES
namespace {

constexpr int64_t kBlock = 2 * kLanes;

HWY_INLINE Int pairs_of(const uint8_t* first, const uint8_t* second, const auto& access) {
  return load_widened(first, access) | hn::ShiftLeft<16>(load_widened(second, access));
}

// Two vectors of words, from as many bytes of each row.
HWY_INLINE void store_pairs(const uint8_t* first, const uint8_t* second, Int flip, int32_t* out) {
  if constexpr (kLanes == 8) {
    constexpr hn::ScalableTag<uint64_t> kHalves;
    const auto a = hn::BitCast(kHalves, hn::LoadDup128(kBytes, first));
    const auto b = hn::BitCast(kHalves, hn::LoadDup128(kBytes, second));
    // Word i takes the bytes i and 8 + i of a block.
    const Int order =
        hn::Iota(kInts, 0) | hn::ShiftLeft<16>(hn::Iota(kInts, 0)) | hn::Set(kInts, static_cast<int32_t>(0x80088000));
    const auto words = [&](auto bytes) { return hn::TableLookupBytesOr0(hn::BitCast(kInts, bytes), order) ^ flip; };
    hn::StoreU(words(hn::InterleaveLower(kHalves, a, b)), kInts, out);
    hn::StoreU(words(hn::InterleaveUpper(kHalves, a, b)), kInts, out + kLanes);
  } else {
    for (const int64_t at : {int64_t{0}, kLanes})
      hn::StoreU(pairs_of(first + at, second + at, Whole()) ^ flip, kInts, out + at);
  }
}

// The last block of channels goes first, since a ragged one runs into the next pixel.
void interleave_part(const InterleaveArgs& args, int64_t first, int64_t pixels, int64_t columns, int64_t in_pitch,
                     int64_t out_pitch) {
  const InterleaveArgs t = args;
  const Int flip = hn::Set(kInts, t.flip * 0x10001);
  uint8_t filler[kByteLanes];
  hn::StoreU(hn::Set(kBytes, t.fill), kBytes, filler);
  for (int64_t line = 0; line < t.lines; ++line) {
    const uint8_t* const* rows = t.rows + 2 * line;
    const int64_t steps[] = {rows[0] != nullptr ? in_pitch : 0, rows[1] != nullptr ? in_pitch : 0};
    for (int64_t column = (columns - 1) & -kBlock; column >= 0; column -= kBlock) {
      const auto row = [&](int i) { return rows[i] != nullptr ? rows[i] + t.first_channel + first + column : filler; };
      const auto for_pixels = [&](auto store) DUNNOCK_INLINE_LAMBDA {
        const uint8_t* a = row(0);
        const uint8_t* b = row(1);
        int32_t* out = t.out + line * t.line_pitch + first + column;
        for (int64_t left = pixels; left > 0; --left, a += steps[0], b += steps[1], out += out_pitch) store(a, b, out);
      };
      if (column + kBlock <= columns) {
        for_pixels([&](const uint8_t* a, const uint8_t* b, int32_t* out)
                       DUNNOCK_INLINE_LAMBDA { store_pairs(a, b, flip, out); });
        continue;
      }
      for (int64_t at = (columns - column - 1) & -kLanes; at >= 0; at -= kLanes) {
        for_pixels(
            [&, part = Part(smaller(columns - column - at, kLanes))](const uint8_t* a, const uint8_t* b, int32_t* out)
                DUNNOCK_INLINE_LAMBDA { hn::StoreU(pairs_of(a + at, b + at, part) ^ flip, kInts, out + at); });
      }
    }
  }
}

void interleave_pairs(const InterleaveArgs& t) {
  interleave_with<kBlock>(t, interleave_part);
}

struct ShortProduct {
  using Dot = ShortDot;
  static constexpr bool kLaneWise = false;

  template <int kRows, int kVectors>
  HWY_INLINE void start(IntSum (&sums)[kRows][kVectors], const GemmArgs& /*g*/, int64_t /*top*/) const {
    for_each_sum(sums, [](IntSum& sum, int, int) DUNNOCK_INLINE_LAMBDA { sum = IntSum{}; });
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish(IntSum (&sums)[kRows][kVectors], const GemmArgs& g, int64_t top) const {
    int32_t* out = static_cast<int32_t*>(g.c) + top * kVectors * kLanes;
    for_each_sum(sums, [&](IntSum& sum, int row, int v) DUNNOCK_INLINE_LAMBDA {
      hn::StoreU(__builtin_bit_cast(Int, sum), kInts, out + (row * kVectors + v) * kLanes);
    });
  }
};

HWY_INLINE void to_points(Shorts (&d)[4]) {
  to_four_points(d);
}

HWY_INLINE void to_points(Shorts (&d)[6]) {
  const Shorts even_near = d[4] - hn::ShiftLeft<2>(d[2]);
  const Shorts odd_near = d[3] - hn::ShiftLeft<2>(d[1]);
  const Shorts even_far = d[4] - d[2];
  const Shorts odd_far = d[3] - d[1];
  d[0] = even_far + hn::ShiftLeft<2>(d[0] - d[2]);
  d[5] = d[5] - d[3] - hn::ShiftLeft<2>(odd_far);
  d[1] = even_near + odd_near;
  d[2] = even_near - odd_near;
  d[3] = even_far + odd_far + odd_far;
  d[4] = even_far - odd_far - odd_far;
}

HWY_INLINE void to_pixels(Int (&m)[4]) {
  to_two_pixels(m);
}

// It takes on the factors of -4 and 4 that would not fit the 16 bits of a weight.
HWY_INLINE void to_pixels(Int (&m)[6]) {
  const Int even_near = hn::ShiftLeft<2>(m[1] + m[2]);
  const Int odd_near = hn::ShiftLeft<2>(m[1] - m[2]);
  const Int even_far = m[3] + m[4];
  const Int odd_far = hn::ShiftLeft<1>(m[3] - m[4]);
  m[0] = m[0] + even_far - even_near;
  m[1] = odd_far - odd_near;
  m[2] = hn::ShiftLeft<2>(even_far) - even_near;
  m[3] = hn::ShiftLeft<2>(odd_far + m[5]) - odd_near;
}

template <int kSide>
void transform_input(const ShortInputArgs& t) {
  constexpr hn::Rebind<int8_t, decltype(kShorts)> kNarrow;
  const Shorts flip = hn::Set(kShorts, static_cast<int8_t>(t.flip));
  const int64_t pitch = t.point_pitch;
  for (int64_t next = 0; next < t.channels; next += 2 * kLanes) {
    const int64_t channel = smaller(next, t.channels - 2 * kLanes);
    int16_t* to = t.points + channel;
    transform_tile<kSide, kSide, kSide>(
        [&](int pixel) DUNNOCK_INLINE_LAMBDA {
          const auto bytes = hn::LoadU(kNarrow, reinterpret_cast<const int8_t*>(t.pixels[pixel] + channel));
          return hn::PromoteTo(kShorts, bytes) ^ flip;
        },
        [](auto& line) DUNNOCK_INLINE_LAMBDA { to_points(line); },
        [&](int point, Shorts value) DUNNOCK_INLINE_LAMBDA { hn::StoreU(value, kShorts, to + point * pitch); });
  }
}

// The results are 4 or 576 times too large, and may have wrapped. The odd factor goes by its inverse modulo 2^32.
template <int kSide>
void transform_output(const ShortOutputArgs& args) {
  constexpr int kTile = kSide - 2;
  constexpr int32_t kNinth = 0x38e38e39;
  const ShortOutputArgs t = args;
  for (int64_t column = 0; column < t.width; column += kLanes) {
    const Int start = hn::LoadU(kInts, t.bias + column) + hn::ShiftLeft<7>(hn::LoadU(kInts, t.weight_sums + column));
    const int32_t* from = t.points + column;
    transform_tile<kSide, kSide, kTile>(
        [&](int point) DUNNOCK_INLINE_LAMBDA { return hn::LoadU(kInts, from + point * t.point_pitch); },
        [](auto& line) DUNNOCK_INLINE_LAMBDA { to_pixels(line); },
        [&](int pixel, Int scaled) DUNNOCK_INLINE_LAMBDA {
          const Int sum = kTile == 2 ? hn::ShiftRight<2>(scaled) : hn::ShiftRight<6>(scaled * hn::Set(kInts, kNinth));
          hn::StoreU(sum + start, kInts, t.sums + pixel / kTile * t.row_pitch + pixel % kTile * t.width + column);
        });
  }
}

}  // namespace

void add_short_integers(Simd& table) {
  table.interleave_pairs = interleave_pairs;
  table.short_gemm = [](const GemmArgs& g) { multiply(g, ShortProduct()); };
  table.short_input = [](const ShortInputArgs& t) { t.tile == 4 ? transform_input<6>(t) : transform_input<4>(t); };
  table.short_output = [](const ShortOutputArgs& t) { t.tile == 4 ? transform_output<6>(t) : transform_output<4>(t); };
}
#else
void add_short_integers(Simd& /*table*/) {}
#endif

}  // namespace dunnock::cpu::DUNNOCK_ISA
