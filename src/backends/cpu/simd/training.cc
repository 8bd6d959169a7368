// Column sums, the optimisers, LSTM cells, random numbers and masks.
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

void gru_cell(const GruCellArgs& args) {
  const GruCellArgs s = args;
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    const auto of = [&](const float* sums, int gate)
                        DUNNOCK_INLINE_LAMBDA { return access.load(sums + gate * s.units + unit); };
    const auto own = [&](int gate) DUNNOCK_INLINE_LAMBDA { return of(s.from_state, gate) + of(s.state_bias, gate); };
    const Vec update = sigmoid_of(of(s.from_input, 0) + own(0));
    const Vec candidate = tanh_of(hn::MulAdd(sigmoid_of(of(s.from_input, 1) + own(1)), own(2), of(s.from_input, 2)));
    access.store(hn::MulAdd(update, of(s.hidden_before, 0) - candidate, candidate), s.hidden + unit);
  });
}

void lstm_cell(const LstmCellArgs& args) {
  const LstmCellArgs s = args;
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec gates[4];
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int64_t at = unit + i * s.units;
      const Vec sum = access.load(s.from_input + at) + access.load(s.from_state + at);
      gates[i] = i < 3 ? sigmoid_of(sum) : tanh_of(sum);
      access.store(gates[i], s.gates + at);
    }
    const Vec cell = clamped(hn::MulAdd(gates[2], access.load(s.cell_before + unit), gates[0] * gates[3]),
                             -s.cell_limit, s.cell_limit);
    access.store(cell, s.cell + unit);
    access.store(gates[1] * tanh_of(cell), s.hidden + unit);
  });
}

void lstm_cell_gradient(const LstmCellGradientArgs& args) {
  const LstmCellGradientArgs s = args;
  const Vec one = splat(1);
  for_each_vector(s.units, [&](int64_t unit, auto access) DUNNOCK_INLINE_LAMBDA {
    Vec gates[4];
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i) gates[i] = access.load(s.gates + unit + i * s.units);
    const Vec shown = tanh_of(access.load(s.cell + unit));
    const Vec dh = access.load(s.from_output + unit) + access.load(s.from_next + unit);
    const Vec dc = hn::MulAdd(dh * gates[1], hn::NegMulAdd(shown, shown, one), access.load(s.cell_gradient + unit));
    const Vec of_gates[] = {dc * gates[3], dh * shown, dc * access.load(s.cell_before + unit), dc * gates[0]};
    DUNNOCK_UNROLL
    for (int i = 0; i < 4; ++i)
      access.store(of_gates[i] * hn::NegMulAdd(gates[i], gates[i], i < 3 ? gates[i] : one),
                   s.sum_gradients + unit + i * s.units);
    access.store(dc * gates[2], s.cell_gradient + unit);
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
  table.gru_cell = gru_cell;
  table.lstm_cell = lstm_cell;
  table.lstm_cell_gradient = lstm_cell_gradient;
  table.uniform = uniform;
  table.clamp_mask = clamp_mask;
  table.masked = masked;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
