// Column sums, the optimisers, random numbers and masks.
#include "backends/cpu/simd/functions.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

// A few rows at a time, so that memory is read nearly in order.
template <bool kHasProducts, bool kCentresA>
void sum_columns_of(const ColumnSumArgs& args) {
  constexpr int64_t kBand = 16;
  const ColumnSumArgs s = args;
  for (int64_t top = 0; top < s.rows; top += kBand) {
    for_each_vector(
        s.columns, [&, rows = smaller(kBand, s.rows - top)](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
          const float* a = static_cast<const float*>(s.a.data) + top * s.a.pitch + column;
          const float* b = kHasProducts ? static_cast<const float*>(s.b.data) + top * s.b.pitch + column : nullptr;
          const Vec centre = kHasProducts ? access.load(s.centre + column) : splat(0);
          Vec sum = splat(0);
          Vec product = splat(0);
          for (int64_t row = 0; row < rows; ++row) {
            const Vec value = kCentresA ? access.load(a + row * s.a.pitch) - centre : access.load(a + row * s.a.pitch);
            sum = sum + value;
            if constexpr (kHasProducts)
              product = hn::MulAdd(value, kCentresA ? value : access.load(b + row * s.b.pitch) - centre, product);
          }
          access.store(access.load(s.sums + column) + sum, s.sums + column);
          if constexpr (kHasProducts) access.store(access.load(s.products + column) + product, s.products + column);
        });
  }
}

void column_sums(const ColumnSumArgs& s) {
  s.b.data == nullptr ? sum_columns_of<false, false>(s)
  : s.centres_a       ? sum_columns_of<true, true>(s)
                      : sum_columns_of<true, false>(s);
}

void update(const UpdateArgs& args) {
  const UpdateArgs u = args;
  for_each_vector(u.count, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto kept = [&](Vec value, int moment) DUNNOCK_INLINE_LAMBDA {
      access.store(value, u.moments[moment] + i);
      return value;
    };
    const Vec weights = access.load(u.weights + i);
    Vec step = hn::MulAdd(weights, splat(u.decay), access.load(u.gradient + i) * splat(u.factor));
    if (u.moments[1] != nullptr) {
      const Vec mean = access.load(u.moments[0] + i);
      const Vec squares =
          kept(hn::MulAdd(step * splat(u.rest2), step, access.load(u.moments[1] + i) * splat(u.beta2)), 1);
      step = kept(hn::MulAdd(step - mean, splat(u.rest1), mean), 0) /
             hn::MulAdd(hn::Sqrt(squares), splat(1 / u.root_correction), splat(u.epsilon));
    } else if (u.moments[0] != nullptr) {
      const Vec velocity = kept(hn::MulAdd(access.load(u.moments[0] + i), splat(u.beta1), step), 0);
      step = u.looks_ahead ? hn::MulAdd(velocity, splat(u.beta1), step) : velocity;
    }
    access.store(hn::NegMulAdd(splat(u.rate), step, weights * splat(u.shrink)), u.weights + i);
  });
}

// See ops/random.h.
void uniform(const uint32_t* key, uint32_t first, float* out, int64_t count) {
  const hn::ScalableTag<uint32_t> d;
  const auto scramble = [&](auto x) DUNNOCK_INLINE_LAMBDA {
    x = (x ^ hn::ShiftRight<16>(x)) * hn::Set(d, 0x85ebca6b);
    x = (x ^ hn::ShiftRight<13>(x)) * hn::Set(d, 0xc2b2ae35);
    return x ^ hn::ShiftRight<16>(x);
  };
  const auto lanes = hn::Iota(d, first);
  for_each_vector(count, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto bits =
        scramble(scramble((lanes + hn::Set(d, static_cast<uint32_t>(i))) ^ hn::Set(d, key[0])) + hn::Set(d, key[1]));
    access.store(hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::ShiftRight<8>(bits))) * splat(0x1p-24f), out + i);
  });
}

// The masks are worked on in words of 64 bits, which little-endian machines store as the op has them.
constexpr int64_t kWordBits = 64;

void clamp_mask(const float* y, float low, float high, uint8_t* bits, int64_t count) {
  for (int64_t first = 0; first < count; first += kWordBits) {
    const int64_t length = smaller(kWordBits, count - first);
    uint64_t word = 0;
    for_each_vector(length, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec value = access.load(y + first + i);
      uint64_t lanes = 0;
      hn::StoreMaskBits(kFloats, hn::Not(hn::Or(value <= splat(low), splat(high) <= value)),
                        reinterpret_cast<uint8_t*>(&lanes));
      word |= (lanes & ((uint64_t{1} << smaller(kLanes, length - i)) - 1)) << i;
    });
    length == kWordBits ? __builtin_memcpy(bits + first / 8, &word, 8)
                        : __builtin_memcpy(bits + first / 8, &word, (length + 7) / 8);
  }
}

void masked(const float* dy, const uint8_t* bits, float* out, int64_t count) {
  for (int64_t first = 0; first < count; first += kWordBits) {
    const int64_t length = smaller(kWordBits, count - first);
    uint64_t word = 0;
    length == kWordBits ? __builtin_memcpy(&word, bits + first / 8, 8)
                        : __builtin_memcpy(&word, bits + first / 8, (length + 7) / 8);
    for_each_vector(length, [&](int64_t i, auto access) DUNNOCK_INLINE_LAMBDA {
      const uint64_t lanes = word >> i;
      const auto passes = hn::LoadMaskBits(kFloats, reinterpret_cast<const uint8_t*>(&lanes));
      access.store(hn::IfThenElseZero(passes, access.load(dy + first + i)), out + first + i);
    });
  }
}

}  // namespace

void add_training(Simd& table) {
  table.column_sums = column_sums;
  table.update = update;
  table.uniform = uniform;
  table.clamp_mask = clamp_mask;
  table.masked = masked;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
