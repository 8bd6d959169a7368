// Element-wise functions from and to narrow integers.
#include "backends/cpu/simd/integers.h"
#include "backends/cpu/simd/map.h"

namespace dunnock::cpu::DUNNOCK_ISA {
namespace {

template <class T, class Access>
HWY_INLINE Int read(const T* row, bool repeats, int64_t column, const Access& access) {
  return repeats ? hn::Set(kInts, *row) : load_widened(row + column, access);
}

class Storer {
 public:
  HWY_INLINE explicit Storer(const Rounding& r)
      : limit_(r), zero_(hn::Set(kInts, r.zero)), flip_(hn::Set(kInts, r.flip)) {}

  template <class T, class Access>
  HWY_INLINE void operator()(Vec steps, T* to, const Access& access) const {
    store_narrowed((nearest(limit_(steps)) + zero_) ^ flip_, to, access);
  }

 private:
  Limiter limit_;
  Int zero_;
  Int flip_;
};

template <class T>
void dequantize(const MapArgs& m) {
  const Centrer centre(m.integer->terms[0]);
  for_each_result<T, float, 1>(
      m, [&, repeats = m.in[0].repeats](auto& in, float* out, int64_t at, auto access)
             DUNNOCK_INLINE_LAMBDA { access.store(centre(read(in[0], repeats, at, access)), out + at); });
}

template <class T>
void quantize(const MapArgs& m) {
  const Storer store(m.integer->rounding);
  const float scale = m.integer->terms[0].factor;
  const auto run = [&](auto to_steps) DUNNOCK_INLINE_LAMBDA {
    for_each_result<float, T, 1>(
        m, [&, repeats = m.in[0].repeats](auto& in, T* out, int64_t at, auto access) DUNNOCK_INLINE_LAMBDA {
          const Vec steps = to_steps(repeats ? splat(*in[0]) : access.load(in[0] + at));
          store(hn::IfThenElseZero(steps == steps, steps), out + at, access);
        });
  };
  // Only a power of two has an exact reciprocal.
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &scale, sizeof(bits));
  if (bits << 9 == 0 && scale < 0x1p126f)
    return run([factor = splat(1 / scale)](Vec x) DUNNOCK_INLINE_LAMBDA { return x * factor; });
  run([divisor = splat(scale)](Vec x) DUNNOCK_INLINE_LAMBDA { return x / divisor; });
}

// A sum stays far within 32 bits, and a product need not.
template <bool kMultiplies>
void combine(const MapArgs& m) {
  const Centrer first(m.integer->terms[0]);
  const Centrer second(m.integer->terms[1]);
  const Limiter limit(m.integer->rounding);
  const Packer packer(m.integer->rounding);
  const bool repeats[] = {m.in[0].repeats, m.in[1].repeats};
  const int64_t columns = m.columns;
  for (int64_t row = 0; row < m.rows; ++row) {
    const uint8_t* a = static_cast<const uint8_t*>(m.in[0].data) + row * m.in[0].pitch;
    const uint8_t* b = static_cast<const uint8_t*>(m.in[1].data) + row * m.in[1].pitch;
    uint8_t* out = static_cast<uint8_t*>(m.out) + row * m.out_pitch;
    const auto steps_at = [&](int64_t column, auto access) DUNNOCK_INLINE_LAMBDA {
      const Vec x = first(read(a, repeats[0], column, access));
      const Vec y = second(read(b, repeats[1], column, access));
      return nearest(kMultiplies ? limit(x * y) : x + y);
    };
    int64_t done = 0;
    for (; done + kByteLanes <= columns; done += kByteLanes) {
      const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA { return steps_at(done + i * kLanes, Whole()); };
      hn::StoreU(packer.pack(at(0), at(1), at(2), at(3)), kBytes, out + done);
    }
    if (done == columns) continue;
    const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA {
      const int64_t first = done + i * kLanes;
      return first < columns ? steps_at(first, Part(smaller(columns - first, kLanes))) : hn::Zero(kInts);
    };
    store_first(kBytes, packer.pack(at(0), at(1), at(2), at(3)), out + done, columns - done);
  }
}

void find_range(const float* values, int64_t count, float* bounds) {
  constexpr int kChains = 4;
  Vec lows[kChains] = {splat(0), splat(0), splat(0), splat(0)};
  Vec highs[kChains] = {splat(0), splat(0), splat(0), splat(0)};
  auto all_numbers = splat(0) < splat(1);
  const auto add = [&](int chain, Vec x) DUNNOCK_INLINE_LAMBDA {
    lows[chain] = hn::Min(lows[chain], x);
    highs[chain] = hn::Max(highs[chain], x);
    all_numbers = hn::And(all_numbers, x == x);
  };
  int64_t done = 0;
  for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
    DUNNOCK_UNROLL
    for (int i = 0; i < kChains; ++i) add(i, Whole().load(values + done + i * kLanes));
  }
  for_each_vector(count - done,
                  [&](int64_t at, auto access) DUNNOCK_INLINE_LAMBDA { add(0, access.load(values + done + at)); });
  bounds[0] = hn::GetLane(hn::MinOfLanes(kFloats, hn::Min(hn::Min(lows[0], lows[1]), hn::Min(lows[2], lows[3]))));
  bounds[1] = hn::GetLane(hn::MaxOfLanes(kFloats, hn::Max(hn::Max(highs[0], highs[1]), hn::Max(highs[2], highs[3]))));
  if (!hn::AllTrue(kFloats, all_numbers)) bounds[0] = bounds[1] = __builtin_nanf("");
}

}  // namespace

void add_quantization(Simd& table) {
  table.dequantize[0] = dequantize<uint8_t>;
  table.dequantize[1] = dequantize<uint16_t>;
  table.dequantize[2] = dequantize<int32_t>;
  table.quantize[0] = quantize<uint8_t>;
  table.quantize[1] = quantize<uint16_t>;
  table.integer_add = combine<false>;
  table.integer_mul = combine<true>;
  table.find_range = find_range;
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
