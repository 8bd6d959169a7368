// Loading, rounding and storing narrow integers. They are handled as unsigned, and a flip of the top bit converts.
#pragma once

#include "backends/cpu/simd/instructions.h"

namespace dunnock::cpu::DUNNOCK_ISA {

constexpr int64_t kByteLanes = 4 * kLanes;

// From 1 to 8 bytes, by loads that overlap.
HWY_INLINE uint64_t first_bytes(const uint8_t* from, int64_t count) {
  const auto moved = [&](auto part, int64_t at) DUNNOCK_INLINE_LAMBDA {
    __builtin_memcpy(&part, from + at, sizeof(part));
    return uint64_t{part} << 8 * at;
  };
  if (count >= 4) return moved(uint32_t(), 0) | moved(uint32_t(), count - 4);
  return count >= 2 ? moved(uint16_t(), 0) | moved(uint16_t(), count - 2) : *from;
}

// The first `count` lanes, which is at least 1 and may be more than there are. The others are 0.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D tag, const hn::TFromD<D>* from, int64_t count) {
  constexpr int64_t kAll = hn::MaxLanes(D());
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(tag, smaller(count, kAll)), tag, from);
#else
  if (count >= kAll) return hn::LoadU(tag, from);
  if constexpr (kAll * sizeof(*from) <= 8) {
    const uint64_t bits = first_bytes(reinterpret_cast<const uint8_t*>(from), count * sizeof(*from));
    hn::TFromD<D> lanes[kAll];
    __builtin_memcpy(lanes, &bits, sizeof(lanes));
    return hn::LoadU(tag, lanes);
  } else {
    const hn::Half<D> half;
    const int64_t whole = count > kAll / 2 ? kAll / 2 : 0;
    const auto rest = load_first(half, from + whole, count - whole);
    return whole > 0 ? hn::Combine(tag, rest, hn::LoadU(half, from)) : hn::ZeroExtendVector(tag, rest);
  }
#endif
}

// Each lane of a vector of unsigned 8-bit or 16-bit integers, or of int32, as an int32.
template <class T, class Access>
HWY_INLINE Int load_widened(const T* from, const Access& access) {
  const hn::Rebind<T, decltype(kInts)> tag;
  const auto loaded = Access::kIsWhole ? hn::LoadU(tag, from) : load_first(tag, from, access.count());
  if constexpr (sizeof(T) == 4) {
    return loaded;
  } else {
    return hn::PromoteTo(kInts, loaded);
  }
}

// The values fit T.
template <class T, class Access>
HWY_INLINE void store_narrowed(Int value, T* to, const Access& access) {
  const hn::Rebind<T, decltype(kInts)> tag;
  hn::Vec<hn::Rebind<T, decltype(kInts)>> narrow;
  if constexpr (sizeof(T) == 4) {
    narrow = value;
#if HWY_TARGET == HWY_AVX3
  } else if constexpr (sizeof(T) == 1) {
    narrow.raw = _mm512_maskz_cvtepi32_epi8(0xffff, value.raw);
#endif
  } else {
    narrow = hn::DemoteTo(tag, value);
  }
  Access::kIsWhole ? hn::StoreU(narrow, tag, to) : store_first(tag, narrow, to, access.count());
}

// Calls visit(load, store, column) for each vector of a row of bytes.
template <class Visit>
HWY_INLINE void for_each_byte_vector(int64_t columns, Visit visit) {
  int64_t column = 0;
  for (; column + kByteLanes <= columns; column += kByteLanes) {
    visit([](const uint8_t* from) DUNNOCK_INLINE_LAMBDA { return hn::LoadU(kBytes, from); },
          [](Bytes value, uint8_t* to) DUNNOCK_INLINE_LAMBDA { hn::StoreU(value, kBytes, to); }, column);
  }
  if (const int64_t rest = columns - column; rest > 0) {
    visit([=](const uint8_t* from) DUNNOCK_INLINE_LAMBDA { return load_first(kBytes, from, rest); },
          [=](Bytes value, uint8_t* to) DUNNOCK_INLINE_LAMBDA { store_first(kBytes, value, to, rest); }, column);
  }
}

// Calls part(t, first, pixels, columns, in_pitch, out_pitch). Dense pixels go as one row, kWidth bytes at a time.
template <int64_t kWidth, class Function>
HWY_INLINE void interleave_with(const InterleaveArgs& t, Function part) {
  if (t.in_pitch != t.channels || t.out_pitch != t.channels)
    return part(t, 0, t.pixels, t.channels, t.in_pitch, t.out_pitch);
  const int64_t whole = t.pixels * t.channels / kWidth;
  const int64_t rest = t.pixels * t.channels % kWidth;
  if (whole > 0) part(t, 0, whole, kWidth, kWidth, kWidth);
  if (rest > 0) part(t, whole * kWidth, 1, rest, 0, 0);
}

// Packing and interleaving work within blocks of 16 bytes. This moves the words of a vector between their natural
// order and the one in which word i of each block belongs to quarter i.
template <bool kToNatural>
HWY_INLINE Bytes reorder_words(Bytes bytes) {
  if constexpr (kLanes == 4) {
    return bytes;
  } else {
    struct Order {
      int32_t words[kLanes];
    };
    static constexpr Order kOrder = [] {
      Order order{};
      for (int i = 0; i < kLanes; ++i) {
        const int natural = i % 4 * (kLanes / 4) + i / 4;
        order.words[kToNatural ? natural : i] = kToNatural ? i : natural;
      }
      return order;
    }();
    return hn::BitCast(kBytes,
                       hn::TableLookupLanes(hn::BitCast(kInts, bytes), hn::SetTableIndices(kInts, kOrder.words)));
  }
}

// Four vectors of whole steps to one of stored bytes.
class Packer {
 public:
  HWY_INLINE explicit Packer(const Rounding& r)
      : zero_(hn::Set(kShorts, static_cast<int16_t>(r.zero))),
        low_(hn::Set(kBytes, r.low)),
        high_(hn::Set(kBytes, r.high)),
        flip_(hn::Set(kBytes, r.flip)),
        is_plain_(r.low == 0 && r.high == 255 && r.flip == 0) {}

  HWY_INLINE Bytes pack(Int a, Int b, Int c, Int d) const {
    const Bytes bytes = reorder_words<true>(saturate_blocks(a, b, c, d, zero_));
    return is_plain_ ? bytes : hn::Min(hn::Max(bytes, low_), high_) ^ flip_;
  }

  // The first `count` lanes of up to four vectors.
  template <int kVectors>
  HWY_INLINE void store(const Int (&steps)[kVectors], uint8_t* to, int64_t count) const {
    const auto at = [&](int i) DUNNOCK_INLINE_LAMBDA { return steps[i % kVectors]; };
    store_first(kBytes, pack(at(0), at(1), at(2), at(3)), to, count);
  }

 private:
  Shorts zero_;
  Bytes low_;
  Bytes high_;
  Bytes flip_;
  bool is_plain_;
};

// Cuts a vector into kParts, and stores the first `count` bytes of the first kRows of them, `pitch` apart.
template <int kParts, int kRows, class D>
HWY_INLINE void store_parts(D tag, hn::Vec<D> bytes, uint8_t* to, int64_t pitch, int64_t count) {
  if constexpr (kParts == 1) {
    store_first(tag, bytes, to, count);
  } else {
    constexpr int kHalf = kParts / 2;
    const hn::Half<D> half;
    store_parts<kHalf, smaller(kRows, kHalf)>(half, hn::LowerHalf(half, bytes), to, pitch, count);
    if constexpr (kRows > kHalf)
      store_parts<kHalf, kRows - kHalf>(half, hn::UpperHalf(half, bytes), to + kHalf * pitch, pitch, count);
  }
}

// Limits a number of steps, which is not NaN, to those of a grid.
class Limiter {
 public:
  HWY_INLINE explicit Limiter(const Rounding& r)
      : low_(splat(static_cast<float>(r.low - r.zero))), high_(splat(static_cast<float>(r.high - r.zero))) {}
  HWY_INLINE Vec operator()(Vec steps) const { return hn::Min(hn::Max(steps, low_), high_); }

 private:
  Vec low_;
  Vec high_;
};

class Centrer {
 public:
  HWY_INLINE explicit Centrer(const Centring& c)
      : flip_(hn::Set(kInts, c.flip)), zero_(splat(c.zero)), factor_(splat(c.factor)) {}
  HWY_INLINE Vec operator()(Int stored) const { return (hn::ConvertTo(kFloats, stored ^ flip_) - zero_) * factor_; }

 private:
  Int flip_;
  Vec zero_;
  Vec factor_;
};

}  // namespace dunnock::cpu::DUNNOCK_ISA
