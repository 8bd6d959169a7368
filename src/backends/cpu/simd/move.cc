// Copying, resampling and shuffling 32-bit elements.
#include "backends/cpu/simd/vector.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

HWY_INLINE void copy_row(const float* in, float* out, int64_t columns) {
  for_each_vector(columns, [&](int64_t column, auto access)
                               DUNNOCK_INLINE_LAMBDA { access.store(access.load(in + column), out + column); });
}

// Rows of a few elements, such as RGB pixels, would make overlapping masked stores.
template <int kColumns>
void copy_narrow(const Rows& m) {
  if constexpr (kColumns > 1) {
    if (m.columns < kColumns) return copy_narrow<kColumns - 1>(m);
  }
  const float* in = m.in;
  float* out = m.out;
  for (int64_t rows = m.rows, in_pitch = m.in_pitch, out_pitch = m.out_pitch; rows > 0;
       --rows, in += in_pitch, out += out_pitch) {
    __builtin_memcpy(out, in, kColumns * sizeof(float));
  }
}

template <int kTaps>
HWY_INLINE void blend_with(const BlendArgs& args) {
  const Rows m = args.pixels;
  const int64_t taps = kTaps > 0 ? kTaps : args.taps;
  const int32_t* indices = args.indices;
  const float* weights = args.weights;
  for (int64_t pixel = 0; pixel < m.rows; ++pixel, indices += taps) {
    float* out = m.out + pixel * m.out_pitch;
    const float* first = m.in + indices[0] * m.in_pitch;
    if constexpr (kTaps == 1) {
      copy_row(first, out, m.columns);
      continue;
    }
    // A few taps at a time, so that memory is read in order however many there are.
    constexpr int64_t kGroup = 8;
    for (int64_t begin = 1; begin < taps; begin += kGroup) {
      const int64_t end = smaller(begin + kGroup, taps);
      const float* second = m.in + indices[begin] * m.in_pitch;
      const Vec first_weight = splat(begin == 1 ? weights[0] : 1);
      const Vec second_weight = splat(weights[begin]);
      for_each_vector(m.columns, [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
        Vec sum = hn::MulAdd(access.load(second + column), second_weight, access.load(first + column) * first_weight);
        for (int64_t tap = begin + 1; tap < end; ++tap) {
          sum = hn::MulAdd(access.load(m.in + indices[tap] * m.in_pitch + column), splat(weights[tap]), sum);
        }
        access.store(sum, out + column);
      });
      first = out;
    }
    weights += taps;
  }
}

}  // namespace

void copy(const Rows& matrix) {
  const Rows m = matrix;
  if (m.in_pitch == m.columns && m.out_pitch == m.columns) return copy_row(m.in, m.out, m.rows * m.columns);
  if (m.columns <= 8) return copy_narrow<8>(m);
  for (int64_t row = 0; row < m.rows; ++row) copy_row(m.in + row * m.in_pitch, m.out + row * m.out_pitch, m.columns);
}

void blend(const BlendArgs& args) {
  args.taps == 1 ? blend_with<1>(args) : args.taps == 2 ? blend_with<2>(args) : blend_with<0>(args);
}

void pick_lanes(const Rows& matrix, int64_t in_columns, const LanePick* picks, int64_t count, float fill) {
  constexpr int kBand = 4;  // Rows that share the decoding of a pick.
  const Rows m = matrix;
  const Part source(smaller(in_columns, kLanes));
  for (int64_t top = 0; top < m.rows; top += kBand) {
    int64_t rows[kBand];
    Vec results[kBand];
    DUNNOCK_UNROLL
    for (int i = 0; i < kBand; ++i) {
      rows[i] = smaller(top + i, m.rows - 1);
      results[i] = splat(fill);
    }
    for (const LanePick* pick = picks; pick < picks + count; ++pick) {
      const auto lanes = hn::PromoteTo(kInts, hn::Load(hn::Rebind<int8_t, decltype(kInts)>(), pick->lanes));
      const auto kept = hn::RebindMask(kFloats, lanes < hn::Zero(kInts));
      const auto table = hn::IndicesFromVec(kFloats, lanes & hn::Set(kInts, kLanes - 1));
      DUNNOCK_UNROLL
      for (int i = 0; i < kBand; ++i) {
        const Vec picked = hn::TableLookupLanes(source.load(m.in + rows[i] * m.in_pitch + pick->source), table);
        results[i] = hn::IfThenElse(kept, results[i], picked);
      }
      if (pick + 1 < picks + count && pick[1].target == pick->target) continue;
      const Part target(smaller(m.columns - pick->target, kLanes));
      DUNNOCK_UNROLL
      for (int i = 0; i < kBand; ++i) {
        target.store(results[i], m.out + rows[i] * m.out_pitch + pick->target);
        results[i] = splat(fill);
      }
    }
  }
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
